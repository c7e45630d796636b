"""The settings under which a task runs, and which models a change of them costs."""

from functools import cache, cached_property
from importlib.metadata import version

import msgspec
from xxhash import xxh3_128_hexdigest

from stream_detect.config import Config, Monitor, parse
from stream_detect.engine.upgrades import resolved
from stream_detect.kafka.topics import Layout
from stream_detect.state import migrations


class TaskSpec(msgspec.Struct, frozen=True, dict=True):
    """All that a task's output depends on besides its records. A snapshot stores it."""

    settings: bytes  # the resolved configuration as JSON, without the cluster and its secrets
    monitors: tuple[str, ...]  # those that run on this topic
    topic_id: str | None
    partitions: int
    feeds_shuffle: bool
    # Only the pager has these: the topics whose tasks it waits for, and their partitions.
    hears: dict[str, int] = {}
    is_pager: bool = False

    @classmethod
    def of(cls, layout: Layout, topic: str) -> "TaskSpec":
        stage, config = layout.stages[topic], layout.config
        settings = {name: getattr(config, name) for name in ("time", "time_format", "lateness")}
        settings |= {name: own for name in ("input", "templates") if (own := getattr(config, name))}
        is_pager = stage is layout.notes
        heard = [each.topic for each in layout.stages.values() if each.monitors]
        return cls(
            msgspec.json.encode(settings | {"monitors": list(map(resolved, config.monitors))}),
            tuple(monitor.name for monitor in stage.monitors),
            stage.topic.id,
            stage.topic.partitions,
            feeds_shuffle=stage is layout.source and bool(layout.shuffles),
            hears={each.name: each.partitions for each in heard if is_pager and config.has_labels},
            is_pager=is_pager,
        )

    @cached_property
    def config(self) -> Config:
        return parse(msgspec.json.decode(self.settings))

    def placed(self) -> dict[str, Monitor]:
        return {each.name: each for each in self.config.monitors if each.name in self.monitors}

    def in_order_of(self, old: "TaskSpec") -> "TaskSpec":
        """Detectors that were only reordered run on in the order in which they have learned."""
        settings = msgspec.json.decode(self.settings)
        earlier = {each["name"]: each for each in msgspec.json.decode(old.settings)["monitors"]}
        for monitor in settings["monitors"]:
            now = monitor["detectors"] or []
            before = earlier.get(monitor["name"], monitor)["detectors"] or []
            if before != now and len(before) == len(now) and all(each in before for each in now):
                monitor["detectors"] = before
        return msgspec.structs.replace(self, settings=msgspec.json.encode(settings))

    def reads_times_as(self, other: "TaskSpec") -> bool:
        return self.config.reading == other.config.reading


@cache
def software() -> str:
    """The releases of what decides scores."""
    return ", ".join(f"{name} {version(name)}" for name in ("stream-detect", "river"))


def fingerprint(layout: Layout) -> str:
    """The same for workers among which a partition can move and lose nothing."""
    settings = TaskSpec.of(layout, layout.kafka.topic).settings
    rest = layout.kafka.partition_key, software(), migrations.current_versions()
    return xxh3_128_hexdigest(settings + msgspec.json.encode(rest))


def dropped_monitors(old: TaskSpec, new: TaskSpec, reset: str | None) -> dict[str, str]:
    """The monitors whose state cannot be kept, and why."""
    dropped, placed = {}, new.placed()
    configured = [monitor.name for monitor in new.config.monitors]
    for name, monitor in old.placed().items():
        if name == reset:
            dropped[name] = "is reset, and learns anew"
        elif name not in configured:
            dropped[name] = "was removed; its models are dropped"
        elif not old.reads_times_as(new):
            dropped[name] = "learns anew, because `time`, `time_format` or `input` changed"
        elif name not in placed:
            dropped[name] = "learns anew, because its keys are now spread differently"
        elif changed := _changes(monitor.model_settings(), placed[name].model_settings()):
            dropped[name] = f"learns anew, because its {changed} changed"
    return dropped


def _changes(old: dict[str, object], new: dict[str, object]) -> str:
    return " and ".join(name for name in new if old.get(name) != new[name])
