"""Results go to stdout, remarks and progress to stderr."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NoReturn, Protocol

import click

from ..diagnostics import CHECK_FAILED, Diagnostic, printable
from ..plan.formats import json_text

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


class Report(Protocol):
    @property
    def notes(self) -> tuple[Diagnostic, ...]: ...

    def to_dict(self) -> Mapping[str, object]: ...


def _on_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def remark(*diagnostics: Diagnostic) -> None:
    for diagnostic in diagnostics:
        label, colon, rest = str(diagnostic).partition(":")
        if _on_terminal() and not os.environ.get("NO_COLOR"):
            label = click.style(label, fg=_COLOURS[diagnostic.severity], bold=True)
        click.echo(label + colon + rest, err=True)


def print_json(document: Mapping[str, object]) -> None:
    click.echo(json_text({"schema": 1, **document}))


def finish(report: Report, as_json: bool) -> NoReturn:
    """A failed check still prints its report, and the failures are part of it."""
    if as_json:
        print_json(report.to_dict())
    else:
        click.echo(str(report))
    remark(*(note for note in report.notes if note.severity != "error"))
    sys.exit(0 if report else CHECK_FAILED)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """One line that rewrites itself on a terminal, and is gone afterwards."""

    def show(text: str) -> None:
        if _on_terminal():
            click.echo(f"\r\x1b[K{printable(text)[:78]}", nl=False, err=True)

    try:
        yield show
    finally:
        show("")
