"""What `--json` prints."""

import json

import click

from actors._formats.as_json import plain


def print_json(value: object) -> None:
    click.echo(to_json(value))


def to_json(value: object, *, for_people: bool = False) -> str:
    return json.dumps(value, ensure_ascii=not for_people, default=plain)
