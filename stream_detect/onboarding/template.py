"""A proposal as a commented configuration file."""

import re
from typing import Any

import yaml

from stream_detect.events.roles import Profile, as_feature
from stream_detect.onboarding.proposal import Proposal
from stream_detect.wording import printable

COMMENT_COLUMN = 34


def render(proposal: Proposal, name: str, origin: str, kafka: dict[str, Any] | None) -> str:
    lines = [
        f"# Written by `stream-detect init` from {printable(origin)}.",
        _line(f"name: {_value(name)}", "the consumer group, and the prefix of internal topics"),
    ]
    if proposal.time:
        lines.append(_line(f"time: {_value(proposal.time.path)}", _such_as(proposal.time, 1)))
        if proposal.time.role != "time":
            lines.append(_line("# time_format: '%d/%m/%Y %H:%M'", "say how that time is written"))
    else:
        lines.append("# No time field was found: a record's timestamp, or a file's order, serves.")
    if kafka:
        lines += ["", *_kafka(proposal, kafka)]
    lines += ["", "monitors:", *_monitor(proposal)]
    if proposal.left_out:
        lines += ["", "# Left out:"]
        lines += [f"#   {printable(path)}: {why}" for path, why in proposal.left_out.items()]
    return "\n".join(lines) + "\n"


def _kafka(proposal: Proposal, settings: dict[str, Any]) -> list[str]:
    lines = yaml.safe_dump({"kafka": settings}, sort_keys=False, width=1000).splitlines()
    if "start" not in settings:
        lines.append(_line("  start: earliest", "learn from what the topic holds; or latest"))
    if "keyed_by" in settings:
        return lines
    if proposal.keyed_by:
        reason = "it is the record key, and each stayed in one partition"
        return [*lines, _line(f"  keyed_by: {_value(proposal.keyed_by)}", reason)]
    return [
        *lines,
        "  # Nothing showed that the topic is partitioned by a field. With several partitions,",
        "  # events pass through an internal topic. Setting `keyed_by: FIELD` saves that step.",
    ]


def _monitor(proposal: Proposal) -> list[str]:
    scores_events = proposal.features or proposal.categories
    lines = [f"  - name: {'events' if scores_events else 'traffic'}"]
    if key := proposal.key:
        reason = f"a model for each; {key.distinct:,} in the sample"
        lines.append(_line(f"    key: {_value(key.path)}", reason))
    else:
        lines.append(
            _line("    # key: FIELD", "would give each host, user or device its own model")
        )
    if proposal.features:
        lines.append("    features:")
    for each in proposal.features:
        lines.append(_line(f"      - {_value(as_feature(each.path))}", _such_as(each, 3)))
    if proposal.categories:
        lines.append(_line("    categories:", "a rare value is an anomaly"))
    for each in proposal.categories:
        reason = f"{each.distinct} in the sample"
        lines.append(_line(f"      - {_value(each.path)}", reason))
    if not scores_events:
        lines.append(_line("    window: 1m", "there are no numbers, so events are counted"))
    lines.append(_line("    alpha: 1e-4", "the chance of a false flag; or a budget: 10/day"))
    if scores_events:
        lines += ["", "  # To watch how often events come, and notice when they stop:"]
        keyed = [f"  key: {_value(key.path)}"] if key else []
        lines += [
            f"  # {text}" for text in ("- name: traffic", *keyed, "  window: 1m", "  silence: 10m")
        ]
    return lines


def _line(text: str, comment: str) -> str:
    return f"{text:<{COMMENT_COLUMN}} # {printable(comment)}"


def _value(value: object) -> str:
    """Field names come from the data, so none may be read as YAML or as a variable."""
    style = None if str(value).isprintable() else '"'
    text = yaml.safe_dump(
        [value], default_flow_style=True, default_style=style, width=1 << 20, allow_unicode=True
    )
    return re.sub(r"\$(?=\{[A-Za-z_]\w*(:-[^}]*)?\})", "$$", text.strip()[1:-1])


def _such_as(field: Profile, count: int) -> str:
    """For numbers and times only: text may be personal, and this file will be shared."""
    shown = (
        f"{each:.6g}" if isinstance(each, float) and field.role == "number" else str(each)[:32]
        for each in field.values
    )
    return "such as " + ", ".join(list(dict.fromkeys(shown))[:count])
