from __future__ import annotations

from typing import Any

import click

from ..audit.inspect import LEVELS, inspect
from . import options
from .output import finish, progress


@click.command("inspect")
@click.argument("paths", nargs=-1, type=click.Path(readable=False), metavar="PATH...")
@click.option("--installed", is_flag=True, help="Scan this Python environment's packages.")
@click.option("--only", metavar="GLOB", multiple=True, help="Read only the files that match. Repeatable.")
@options.gpu("A capability or product name, auto for this machine's, or all. Repeatable.")
@options.driver
@click.option(
    "--level", type=click.Choice(LEVELS, False), default="partial", help="The least that passes. Default: partial."
)
@click.option("--require", metavar="SPEC", help="Fail when a file with kernels lacks one of these targets.")
@click.option("--cuda", metavar="X.Y", help="The toolkit that keywords and presets in --require stand for.")
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """List the targets in wheels, libraries and folders, and tell whether they run.

    \b
    Examples:
      archsel inspect dist/*.whl --gpu T4 --require "7.5 8.0 9.0+PTX"
      archsel inspect --installed --gpu auto
    """
    with progress() as show:
        report = inspect(**arguments, progress=show)
    finish(report, as_json)
