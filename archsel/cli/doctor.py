from __future__ import annotations

import sys
from collections.abc import Callable, Sequence

import click

from ..cuda.coverage import Verdict
from ..diagnostics import ArchselError, Diagnostic, Remedy, note
from ..doctor.examine import examine
from ..doctor.fix import MOST_ROUNDS, Step, guarded, steps_for, with_this_machine
from ..doctor.report import DoctorReport, file_table
from ..selection.machines import find_machines
from . import options
from .output import finish, progress, remark, same_command, say


@click.command("doctor")
@click.argument("environment", required=False)
@options.gpu
@options.driver
@options.fleet
@options.level("partial", "jit", "native")
@click.option("--fix", is_flag=True, help="Carry out the cures of the errors, after asking, and examine again.")
@click.option("--yes", is_flag=True, help="With --fix, do not ask.")
@options.download
@click.option("--verbose", is_flag=True, help="List each package's files.")
@options.as_json
def command(
    environment: str | None,
    gpus: list[str] | None,
    driver: list[str],
    fleet: list[str],
    level: str,
    fix: bool,
    yes: bool,
    download: bool,
    verbose: bool,
    as_json: bool,
) -> None:
    """Find the installed package that cannot load or run on a GPU, and cure it.

    ENVIRONMENT is a venv, a conda prefix, a site-packages folder or a Python; by default the active one,
    or else this project's .venv.

    \b
    Examples:
      archsel doctor
      archsel doctor --fix --download
      archsel doctor .venv --gpu "RTX 5090@580"
    """
    is_typed = click.get_current_context().get_parameter_source("download") == click.core.ParameterSource.COMMANDLINE
    if not fix and (yes or is_typed):
        raise ArchselError("bad-argument", "--yes and --download go with --fix", "add --fix, or leave them out")
    machines = find_machines(gpus, driver, fleet)
    if fix:
        machines = with_this_machine(machines)

    def examined() -> DoctorReport:
        with progress() as show:
            return examine(environment, machines, Verdict.level(level, Verdict.PARTIAL), show)

    report = examined()
    if fix and not report:
        report = _fixed(report, examined, yes, download)
    if verbose and (files := file_table(report)):
        click.echo(f"{files}\n", err=as_json)
    finish(report, as_json)


def _fixed(report: DoctorReport, again: Callable[[], DoctorReport], yes: bool, download: bool) -> DoctorReport:
    """Carry out cures for as long as there are new ones: a missing library hides the faults behind it."""
    if not steps_for(report):
        return report.adding([note("cure-failed", "nothing was changed: no error has a cure that archsel may run")])
    done: list[Step] = []
    troubles: list[Diagnostic] = []
    for _ in range(MOST_ROUNDS):
        steps = [step for step in steps_for(report) if step not in done]
        ready = [step for step in steps if download or not step.fetches_a_toolkit]
        if not steps or troubles:
            break
        if not ready:
            remedy = Remedy.of("let archsel fetch one", same_command("--download"))
            message = f"nothing {'more ' * bool(done)}was changed: no toolkit here fits the rebuild"
            return report.adding([note("no-nvcc", message, remedy)])
        if not _is_agreed(ready, report, yes):
            break
        report, troubles = guarded(ready, report, again, download, say)
        done += ready
    # A rebuild's own verdict may have failed on another package, which a later step has cured.
    return report.adding(each for each in troubles if not report or each.severity == "error")


def _is_agreed(steps: Sequence[Step], report: DoctorReport, yes: bool) -> bool:
    remark(*(each._replace(ways=()) for each in report.notes if each.severity == "error"))
    say("archsel: the cure is")
    for line in (line for step in steps for line in step.lines):
        say(f"  {line}")
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        remedy = Remedy.of("agree beforehand", same_command("--yes"))
        raise ArchselError("bad-argument", "--fix cannot ask, since this is no terminal", remedy)
    return yes or click.confirm("Run it?", err=True)
