"""`stream-detect mute`."""

import time

import click

from stream_detect.cli.plain_data import print_records
from stream_detect.config import Config, load, units
from stream_detect.config.commands import Mute, Withdraw
from stream_detect.errors import UserError
from stream_detect.wording import suggestion


@click.command()
@click.argument("path", metavar="CONFIG")
@click.option(
    "--match",
    "matches",
    multiple=True,
    metavar="NAME=VALUE",
    help="A label, `key` or `monitor`. If repeated, all must match. Default: every key.",
)
@click.option("--for", "length", metavar="DURATION", help="How long, such as 30m or 2h.")
@click.option("--from", "start", metavar="TIME", help="In the events' time. Default: at once.")
@click.option("--until", metavar="TIME", help="In place of --for.")
@click.option("--reason", default="", help="Shown by --list.")
@click.option("--list", "listing", is_flag=True, help="Show the mutes that have not ended.")
@click.option("--end", metavar="ID", help="End this mute now.")
def command(
    path: str,
    matches: tuple[str, ...],
    length: str | None,
    start: str | None,
    until: str | None,
    reason: str,
    listing: bool,
    end: str | None,
) -> None:
    """Keep keys from alerting and learning for a while, on all workers. Prints the mute's id."""
    config = load(path, without=("metrics",))
    if sum(map(bool, (length, until, listing, end))) != 1:
        raise UserError("give one of --for, --until, --list and --end")
    if (listing or end) and (matches or start or reason):
        raise UserError("--match, --from and --reason go with --for or --until")
    if listing:
        _list(config)
    elif end:
        _end(config, end)
    else:
        since = units.required_instant(start, "--from") if start else _now()
        if length:
            ends = since + units.period(length, "--for")
        else:
            ends = units.required_instant(until, "--until")
        if ends <= since:
            raise UserError("--until must be after the mute's start")
        match = _match(config, matches)
        _begin(config, Mute(id="", since=since, until=ends, match=match, reason=reason), not start)


def _begin(config: Config, mute: Mute, at_once: bool) -> None:
    from stream_detect.kafka.control.console import connected, new_id

    mute.id = new_id()
    with connected(config) as console:
        if at_once:  # or the events that are delayed would still alert
            mute.since = min(mute.since, console.stream_time() or mute.since)
        outcome = console.give([mute])
    shown = _shown(mute)
    click.echo(f"Muted from {shown['from']} until {shown['until']}. {outcome}", err=True)
    click.echo(mute.id)


def _list(config: Config) -> None:
    from stream_detect.kafka.control.console import connected

    with connected(config) as console:
        mutes = [each for each in console.standing() if isinstance(each, Mute)]
    print_records([_shown(each) for each in mutes if each.until > _now()], "Nothing is muted.")


def _end(config: Config, chosen: str) -> None:
    from stream_detect.kafka.control.console import connected

    with connected(config) as console:
        if not any(isinstance(each, Mute) and each.id == chosen for each in console.standing()):
            raise UserError(f"there is no mute {chosen!r}; --list shows their ids")
        click.echo(f"Ended {chosen}. {console.give([Withdraw(id=chosen)])}", err=True)


def _match(config: Config, matches: tuple[str, ...]) -> dict[str, str]:
    """A mistake here would mute nothing, and nobody would notice until the pages came."""
    names = dict.fromkeys(name for each in config.monitors for name in each.matchable)
    match = {}
    for text in matches:
        name, equals, value = text.partition("=")
        if not equals:
            raise UserError(f"--match: write {text!r} as NAME=VALUE, such as service=mail")
        if name not in names:
            raise UserError(
                f"--match: no monitor has the label {name!r}. {suggestion(name, names)}"
            )
        if name == "monitor":
            config.chosen_monitors(value)
        if name in match:
            raise UserError(f"--match: {name} cannot have two values; give a mute for each")
        match[name] = value
    return match


def _shown(mute: Mute) -> dict[str, object]:
    from stream_detect.engine.alerting.alerts import iso

    span = {"from": iso(mute.since), "until": iso(mute.until)}
    return {"id": mute.id, "match": mute.match, **span, "reason": mute.reason}


def _now() -> int:
    return time.time_ns() // 1000
