from __future__ import annotations

import sys
from typing import Any

import click

from ..build.run import prepare, run
from ..selection.plans import Selection
from . import options
from .output import remark


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--spec", metavar="SPEC", help="The targets. Default: the usual variables, else this machine's GPUs.")
@options.gpu
@options.fleet
@options.nvcc
@options.cub_namespace
@click.option("--verbose", is_flag=True, help="List every call of nvcc afterwards.")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[--] COMMAND [ARG]...")
def command(words: list[str], cub_namespace: str | None, verbose: bool, **selection: Any) -> None:
    """Build anyone's project, unedited, for the GPUs that you have.

    It runs COMMAND with a stand-in for nvcc, which replaces the targets of each compile.

    \b
    Examples:
      archsel run -- pip install --no-build-isolation .
      archsel run --gpu "RTX 5090" -- make
    """
    plan = prepare(Selection(**selection), words)
    remark(*plan.notes)
    finished = run(plan, words, cub_namespace, verbose)
    for line in finished.summary:
        click.echo(line, err=True)
    remark(*finished.notes)
    sys.exit(finished.exit_code)
