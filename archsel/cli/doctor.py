from __future__ import annotations

import click

from ..doctor.examine import doctor
from ..doctor.report import file_table
from . import options
from .output import finish, progress


@click.command("doctor")
@click.argument("environment", required=False)
@options.gpu
@options.driver
@options.fleet
@options.level("partial", "jit", "native")
@click.option("--verbose", is_flag=True, help="List each package's files.")
@options.as_json
def command(
    environment: str | None,
    gpus: list[str] | None,
    driver: list[str],
    fleet: list[str],
    level: str,
    verbose: bool,
    as_json: bool,
) -> None:
    """Find the installed package that cannot run on a GPU, and its cure.

    ENVIRONMENT is a venv, a conda prefix, a site-packages folder or a Python; by default the active one.

    \b
    Examples:
      archsel doctor
      archsel doctor .venv --gpu "RTX 5090@580"
    """
    with progress() as show:
        report = doctor(environment, gpus, driver, fleet, level, show)
    if verbose and (files := file_table(report)):
        click.echo(f"{files}\n", err=as_json)
    finish(report, as_json)
