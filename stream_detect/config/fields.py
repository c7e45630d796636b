"""What a configuration asks of each event."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fields:
    """The field paths that a configuration names. A path may be wanted in both forms."""

    numbers: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    time: str | None = None
    time_format: str | None = None
    keys: tuple[str, ...] = ()  # the texts that name an entity, whose length is limited
    needed: tuple[str, ...] = ()  # if any are listed, an event without one of them is of no use

    @property
    def paths(self) -> tuple[str, ...]:
        """Each path once, the numbers first."""
        time = () if self.time is None else (self.time,)
        return tuple(dict.fromkeys((*self.numbers, *self.texts, *time)))
