"""A name's group, state and shuffles belong to one input topic, and no other may touch them."""

import logging
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

import msgspec

from stream_detect.config import Config
from stream_detect.errors import UserError
from stream_detect.kafka.clients.log_reader import LogReader
from stream_detect.kafka.group import SIGNATURE, name_is_taken
from stream_detect.kafka.state import store
from stream_detect.kafka.topics import (
    Cluster,
    Layout,
    Stage,
    Topic,
    is_internal,
    notes_topic,
    settings_of,
    state_topic,
)
from stream_detect.state.snapshot import DamagedError

log = logging.getLogger(__name__)


@dataclass
class Holding:
    """What a topic has in the state topic."""

    partitions: int = 0
    settings: set[bytes] = field(default_factory=set)


def claim(config: Config, cluster: Cluster, create: bool = True) -> Layout:
    """The configuration's layout, unless another one has its name. Then nothing is created."""
    topic = cluster.input_topic().name
    read = {name for name in _stamped_topics(config, cluster) if not is_internal(config, name)}
    holdings = {} if read == {topic} else _holdings(config, cluster)
    others = sorted(name for name in holdings if name != topic and not is_internal(config, name))
    if not others:
        return cluster.layout(create)
    if topic not in holdings:
        raise name_is_taken(config, others[0])
    # The first release let a name be shared, and left state behind when the topic changed.
    layout = cluster.layout(create)
    theirs = {each: other for other in others for each in _shuffles_of(other, config, holdings)}
    for stage in filter(None, [*layout.shuffles, layout.notes]):
        if stage.topic.name in theirs:
            raise name_is_taken(config, theirs[stage.topic.name])
    log.warning("%s", name_is_taken(config, others[0]))
    abandoned = [stage for stage in layout.abandoned if stage.topic.name not in theirs]
    return replace(layout, abandoned=abandoned)


def former_layout(layout: Layout, cluster: Cluster, topic: str) -> Layout:
    """What is left of a configuration that had the same name, and read this topic."""
    config = layout.config
    holdings = _holdings(config, cluster)
    if topic == layout.kafka.topic:
        raise UserError(f"{topic} is this configuration's own topic; `state reset` drops its state")
    if topic not in holdings or is_internal(config, topic):
        raise UserError(f"{layout.state.name} holds nothing of an input topic {topic}")
    theirs = _shuffles_of(topic, config, holdings)
    stages = {name: Stage(each.topic, []) for name, each in layout.stages.items() if name in theirs}
    notes = stages.pop(notes_topic(config), None)
    source = cluster.describe(topic) or Topic(topic, "deleted", 0)
    source = replace(source, partitions=max(source.partitions, holdings[topic].partitions))
    kafka = msgspec.structs.replace(layout.kafka, topic=topic)
    config = msgspec.structs.replace(config, kafka=kafka)
    return Layout(
        config, Stage(source, []), [], list(stages.values()), layout.state, layout.sizes, notes
    )


def _stamped_topics(config: Config, cluster: Cluster) -> set[str]:
    """Those that workers have read. It spares most starts a second read of the state topic."""
    offsets = cluster.group_offsets(config.name).items()
    return {where.topic for where, at in offsets if (at.metadata or "").startswith(SIGNATURE)}


def _holdings(config: Config, cluster: Cluster) -> dict[str, Holding]:
    state = cluster.describe(state_topic(config))
    homes = state.all() if state else []
    beginnings, ends = cluster.beginnings(homes), cluster.ends(homes)
    holdings: dict[str, Holding] = defaultdict(Holding)
    if beginnings == ends:
        return {}
    with closing(LogReader(settings_of(config))) as reader:
        for home in homes:
            found = store.collect(reader.read(home, beginnings[home], ends[home]))
            for (topic, number), stored in found.items():
                if stored.exists:
                    holding = holdings[topic]
                    holding.partitions = max(holding.partitions, number + 1)
                    with suppress(DamagedError):
                        holding.settings.add(stored.open()[0].spec.settings)
    return dict(holdings)


def _shuffles_of(topic: str, config: Config, holdings: dict[str, Holding]) -> list[str]:
    """A shuffle does not name its input, but both are stored with the same settings."""
    shuffles = [name for name in holdings if is_internal(config, name)]
    if (own := holdings.get(settings_of(config).topic)) is None:
        return shuffles
    telling = holdings[topic].settings - own.settings
    return [name for name in shuffles if holdings[name].settings & telling]
