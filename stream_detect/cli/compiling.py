"""Says so when a first run compiles, which would otherwise look like a hang."""

import logging

from numba.core import event

log = logging.getLogger(__name__)


class _Notice(event.Listener):
    given = False

    def on_start(self, event: object) -> None:
        if not self.given:
            self.given = True
            log.info("Compiling for this machine. That takes some seconds, and is done only once.")

    def on_end(self, event: object) -> None:
        pass


def announce_compiling() -> None:
    """numba raises this event only for what its cache lacks."""
    event.register("numba:compile", _Notice())  # type: ignore[no-untyped-call]
