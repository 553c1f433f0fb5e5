"""Results go to standard output, and notes to standard error. Text from users' files stays inert."""

import json
import math
from collections.abc import Sequence
from typing import Any

import click

from eges_c._util.text import aligned


def inert(text: object) -> str:
    """Spell out escapes, line ends and whatever else a terminal would act on or hide."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def say(text: object, err: bool = False) -> None:
    click.echo("\n".join(map(inert, str(text).split("\n"))), err=err)


def note(text: object) -> None:
    say(text, err=True)


def result(text: object, plain: Any, as_json: bool) -> None:
    """Print for people, or for programs."""
    if as_json:
        click.echo(json.dumps(_finite(plain)))
    elif text:
        say(text)


def table(rows: Sequence[Sequence[object]]) -> str:
    return "\n".join(aligned([list(map(inert, row)) for row in rows]))


def some(keys: Sequence[object]) -> str:
    return ", ".join(f"{key!r:.60}" for key in keys[:3]) + ", ..." * (len(keys) > 3)


def _finite(plain: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(plain, dict):
        return {key: _finite(value) for key, value in plain.items()}
    if isinstance(plain, list):
        return list(map(_finite, plain))
    return None if isinstance(plain, float) and not math.isfinite(plain) else plain
