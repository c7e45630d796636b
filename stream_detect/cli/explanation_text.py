"""An explanation as a person reads it in a terminal."""

from typing import Any

import click

from stream_detect.api.witness import Told
from stream_detect.engine.alerting.explanations import clause, spell_culprit
from stream_detect.wording import printable

MOST_FIELDS = 12
ROWS = 9  # of the chart
BAND, POINT, FLAGGED, MOMENT = "░", "•", "!", "^"

REASONS = {
    "alpha": "the score is not high enough",
    "direction": "the change goes the other way",
    "min_change": "the change is too small",
    "persistence": "it has not lasted long enough",
    "denominator": "so few events could have done this by chance",
    "window": "the file ends before the window does",
    "silence": "the whole stream stopped or resumed, which is for a silence alert to tell",
    "where": "it was filtered out",
    "mutes": "the key was muted",
    "feedback": "the like of it was marked as false",
    "labels": "it is an ordinary restart after a label has changed",
    "peers": "a new key is within the range of its peers",
}


def spell(told: Told) -> str:
    window, fields = told["window"], told["fields"]
    when = _time(told["time"])
    when = f"window from {_time(window['start'])} to {when[11:]}" if window else when
    title = printable(f"{told['key'] or 'the stream'} in monitor {told['monitor']}, {when} UTC")
    rows = [("result", _result(told))]
    rows += [("score", f"{told['score']:.1f}")] if told["score"] is not None else []
    rows += [("cause", told["cause"])] if told["cause"] else []
    rows += [
        ("held back by", f"{n}: {REASONS.get(n, 'see the manual')}") for n in told["held_back_by"]
    ]
    for each in told["incidents"]:
        since = _time(each.get("started", each["time"]))
        rows.append(("open incident", f"{each['incident']} since {since}: {each['summary']}"))
    rows += [("values", clause(each)) for each in fields[:MOST_FIELDS]]
    if len(fields) > MOST_FIELDS:
        rows.append(("values", f"and {len(fields) - MOST_FIELDS} more; see --json"))
    if told["cause"] or told["warming"]:  # otherwise there is no change to account for
        rows += [("culprits", spell_culprit(each)) for each in told["culprits"]]
    lines = [click.style(title, bold=True)]
    for (before, _), (heading, text) in zip([("", ""), *rows], rows, strict=False):
        lines.append(f"  {heading if heading != before else '':<15}{printable(text)}")
    return "\n".join(lines + _chart(told))


def _result(told: Told) -> str:
    if any(each["time"] == told["time"] for each in told["incidents"]):
        return "alerted"
    if told["flagged"]:
        return "flagged, as part of an incident that had already alerted"
    if told["warming"]:
        return "no alert: still warming up, so there is no score"
    return "no alert" if told["score"] is not None else f"no alert: {told['summary']}"


def _time(text: str) -> str:
    return text[:19].replace("T", " ")


def _chart(told: Told) -> list[str]:
    """The feature most at fault inside its band, with a column for each point."""
    history = told["history"]
    charted = list(history[0]["fields"]) if history else []
    name = next((n for n in [*(f["name"] for f in told["fields"]), *charted] if n in charted), None)
    points = [each["fields"][name] for each in history] if name is not None else []
    values = [each["value"] for each in points if each["value"] is not None]
    if len(values) < 2:
        return []
    # A young key's band, or a small window's, may be far wider than all values.
    middle = len(points) // 2
    lows, highs = (sorted(each[end] or 0.0 for each in points) for end in ("low", "high"))
    bottom, top = min(*values, lows[middle]), max(*values, highs[middle])
    columns = [
        _column(point, each["flagged"], bottom, top)
        for point, each in zip(points, history, strict=True)
    ]
    scale = {0: f"{bottom:.4g}", ROWS - 1: f"{top:.4g}"}
    lines = ["", printable(f"  {name}: {POINT} value  {BAND} expected band  {FLAGGED} flagged")]
    for row in reversed(range(ROWS)):
        lines.append(
            f"  {scale.get(row, ''):>10} │{''.join(each[row] for each in columns)}".rstrip()
        )
    place = sum(each["time"] <= told["time"] for each in history) - 1
    axis = "".join(MOMENT if at == place else "─" for at in range(len(history)))
    first, last = _time(history[0]["time"]), _time(history[-1]["time"])
    return [*lines, f"{'':13}└{axis}", f"{'':14}{first} {last:>{max(len(history) - 20, 0)}}"]


def _column(point: dict[str, Any], flagged: bool, bottom: float, top: float) -> list[str]:
    def row(number: float) -> int:
        share = (number / 2 - bottom / 2) / (top / 2 - bottom / 2 or 1)  # halves cannot overflow
        return round(min(max(share, 0), 1) * (ROWS - 1))

    column = [" "] * ROWS
    if point["low"] is not None and point["high"] is not None:
        for each in range(row(point["low"]), row(point["high"]) + 1):
            column[each] = BAND
    if point["value"] is not None:
        column[row(point["value"])] = click.style(FLAGGED, fg="red") if flagged else POINT
    return column
