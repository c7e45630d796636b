"""Plain data on standard output: YAML on a terminal, JSON otherwise. Both escape what they must."""

import sys

import click
import msgspec
import yaml


def print_data(data: object) -> None:
    text = msgspec.json.encode(data)
    if sys.stdout.isatty():
        click.echo(yaml.safe_dump(msgspec.json.decode(text), sort_keys=False), nl=False)
    else:
        click.echo(text)


def print_records(records: list[dict[str, object]], if_none: str) -> None:
    if not records:
        click.echo(if_none, err=True)
    if records or not sys.stdout.isatty():
        print_data(records)
