"""`stream-detect state`."""

import sys
from collections import Counter

import click

from stream_detect.cli.plain_data import print_data
from stream_detect.config import Config, load
from stream_detect.config.commands import Forget
from stream_detect.errors import UserError

TOTALS = ("keys", "warming", "incidents", "bytes")

config_argument = click.argument("path", metavar="CONFIG")
monitor_option = click.option("--monitor", metavar="NAME", help="Only this monitor.")
key_help = "As in alerts; the parts of a compound key are joined by |."


@click.group()
def command() -> None:
    """Show or reset what has been learned.

    `show`, `forget` and `reset --monitor` work beside running workers. For the rest, stop them.
    """


@command.command()
@config_argument
@monitor_option
@click.option("--key", help=f"Show this key's baseline and warm-up. {key_help}")
def show(path: str, monitor: str | None, key: str | None) -> None:
    """Show each monitor's keys, or what is known of one."""
    from stream_detect.kafka.state.maintenance import inspect

    config = load(path)
    names = config.chosen_monitors(monitor)
    totals: dict[str, Counter[str]] = {name: Counter(dict.fromkeys(TOTALS, 0)) for name in names}
    known = {}
    for task in inspect(config):
        for name, gauges in task.engine.gauges().items():
            if name not in names:
                continue
            totals[name].update({each: int(gauges[each]) for each in TOTALS})
            if key is not None and (described := task.engine.describe(name, key)):
                known[name] = {"partition": task.label, **described}
    if key is not None and not known:
        raise UserError(
            f"no monitor knows the key {key!r}: it has sent no usable event that passed `where`, "
            "or it has expired or been evicted since"
        )
    print_data(known or totals)


@command.command()
@config_argument
@monitor_option
@click.option("--rewind", is_flag=True, help="Also read the topic again from its start.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def reset(path: str, monitor: str | None, rewind: bool, yes: bool) -> None:
    """Drop all that was learned, and resolve the open incidents."""
    from stream_detect.kafka.state.maintenance import Maintenance
    from stream_detect.kafka.state.restore import Mending

    config = load(path)
    names = ", ".join(config.chosen_monitors(monitor))
    if monitor and rewind:
        raise UserError("--rewind moves all monitors back, so it cannot go with --monitor")
    if not yes and sys.stdin.isatty():
        click.confirm(f"Drop all that {names} learned?", abort=True, err=True)
    if monitor and _has_workers(config):
        return click.echo(f"Reset {names}. {_tell_workers(config, [monitor], None)}", err=True)
    with Maintenance(config) as maintenance:
        if monitor:
            maintenance.mend(Mending(reset=monitor))
        else:
            maintenance.reset(rewind)
    click.echo(f"Reset {names}{', and rewound the topic' * rewind}.", err=True)


@command.command()
@config_argument
@monitor_option
@click.option("--key", required=True, help=key_help)
def forget(path: str, monitor: str | None, key: str) -> None:
    """Drop one key's models, and resolve its incidents."""
    from stream_detect.kafka.state.maintenance import Maintenance, knowing

    config = load(path)
    names, outcome = config.chosen_monitors(monitor), ""
    if not _has_workers(config):
        with Maintenance(config) as maintenance:
            forgotten = maintenance.forget(names, key)
    elif forgotten := knowing(config, names, key):
        outcome = f" {_tell_workers(config, forgotten, key)}"
    if not forgotten:
        raise UserError(f"no monitor knows the key {key!r}")
    click.echo(f"Forgot {key!r} in {', '.join(forgotten)}.{outcome}", err=True)


@command.command()
@config_argument
@click.option("--topic", required=True, help="The topic that was read under the same `name`.")
def retire(path: str, topic: str) -> None:
    """Resolve the incidents of a former input topic, and drop its state."""
    from stream_detect.kafka.state.maintenance import Maintenance

    with Maintenance(load(path), former_topic=topic) as maintenance:
        maintenance.reset(rewind=False)
    click.echo(f"Retired {topic}.", err=True)


@command.command()
@config_argument
def resume(path: str) -> None:
    """Keep the models although the topic or its offsets changed."""
    from stream_detect.kafka.state.maintenance import Maintenance
    from stream_detect.kafka.state.restore import Mending

    with Maintenance(load(path)) as maintenance:
        mended = maintenance.mend(Mending(resume=True))
    click.echo("The workers can start again." if mended else "There was nothing to mend.", err=True)


def _tell_workers(config: Config, monitors: list[str], key: str | None) -> str:
    from stream_detect.kafka.control.console import connected, new_id

    with connected(config) as console:
        return console.give([Forget(id=new_id(), monitor=name, key=key) for name in monitors])


def _has_workers(config: Config) -> bool:
    """Without any, the stored state is changed directly: that also mends what is damaged."""
    from stream_detect.kafka.control.console import connected

    with connected(config) as console:
        return console.has_workers()
