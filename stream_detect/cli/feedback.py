"""`stream-detect feedback`."""

from typing import Literal

import click

from stream_detect.cli.plain_data import print_records
from stream_detect.config import load
from stream_detect.config.commands import Command, Feedback, Withdraw
from stream_detect.errors import UserError
from stream_detect.wording import printable


@click.command()
@click.argument("path", metavar="CONFIG")
@click.argument("incident", required=False)
@click.argument("verdict", type=click.Choice(["false", "real"]), required=False)
@click.option("--list", "listing", is_flag=True, help="Show the feedback that is in force.")
@click.option("--withdraw", is_flag=True, help="Take back the feedback on INCIDENT.")
def command(
    path: str,
    incident: str | None,
    verdict: Literal["false", "real"] | None,
    listing: bool,
    withdraw: bool,
) -> None:
    """Mark an incident, named by the `incident` of its alert or page.

    `false` resolves it, and stops the like of it from alerting again. `real` keeps it from being
    learned as normal.
    """
    config = load(path, without=("metrics",))
    if bool(verdict) + listing + withdraw != 1 or listing == bool(incident):
        raise UserError("give INCIDENT and false or real, INCIDENT and --withdraw, or only --list")

    from stream_detect.kafka.control import evidence
    from stream_detect.kafka.control.console import connected, new_id

    with connected(config) as console:
        standing = [each for each in console.standing() if isinstance(each, Feedback)]
        if incident is None:
            return print_records(list(map(_shown, standing)), "There is no feedback.")
        commands: list[Command] = [Withdraw(id=e.id) for e in standing if e.incident == incident]
        if verdict is None:
            if not commands:
                raise UserError(f"there is no feedback on {incident!r}; --list shows what there is")
            return click.echo(f"Withdrawn. {console.give(commands)}", err=True)
        page, alerts = evidence.find(console, incident)
        labels = page["labels"] if page["kind"] == "group" else None
        alerts = evidence.fitted(alerts)
        commands.append(
            Feedback(id=new_id(), incident=incident, verdict=verdict, alerts=alerts, labels=labels)
        )
        outcome = console.give(commands)
    about = printable(f"{page['monitor']} {page['key']}: {page['summary']}")
    click.echo(f"Marked as {verdict}: {about}\n{outcome}", err=True)
    if verdict == "false" and page["kind"] == "limit":
        click.echo("The limit will alert again; change it in the configuration.", err=True)


def _shown(feedback: Feedback) -> dict[str, object]:
    first = feedback.alerts[0]
    whose = {"key": first["key"]} if feedback.labels is None else {"labels": feedback.labels}
    return {
        "incident": feedback.incident,
        "verdict": feedback.verdict,
        "monitor": first["monitor"],
        **whose,
        "features": sorted({each["name"] for alert in feedback.alerts for each in alert["fields"]}),
    }
