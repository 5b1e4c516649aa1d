"""`archsel run`, step by step: survey, prepare, execute, and then verify or explain."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from ..diagnostics import CHECK_FAILED, ArchselError, Diagnostic
from ..standin import records
from ..standin.setting import RECORDS_VARIABLE
from ..text import quoted
from ..toolchain.fetch import Voice
from . import execute, neighbours, summary
from .build import Build
from .events import Events
from .ledger import Ledger, key_of
from .prepare import caches, goal, hook, stale, standins, times, toolkit, variables
from .prepare.goal import Goal
from .prepare.stale import OldFiles
from .prepare.standins import StandIns
from .request import Request
from .survey import tree
from .survey.project import Survey
from .verify import entries, results


class Prepared(NamedTuple):
    request: Request
    survey: Survey
    goal: Goal
    standins: StandIns
    outer_run: str  # its folder of records, if this run is inside one


class Finished(NamedTuple):
    status: int  # negative for a signal
    summary: list[str]
    notes: list[Diagnostic]


def prepare(request: Request, voice: Voice) -> Prepared:
    """Do all that can be refused before the command starts."""
    _check(request.command)
    outer_run = neighbours.leave_outer_run()
    times.restore_after_killed_runs()
    survey = Survey(request.command)
    chosen = goal.settle(request, toolkit.choose(request, survey, voice))
    intercepts = request.intercept or toolkit.needs_the_preload(survey)
    installed = standins.install(chosen, request._replace(intercept=intercepts), survey)
    return Prepared(request, survey, chosen, installed, outer_run)


def run(prepared: Prepared) -> Finished:
    """Run the command, and judge what it built."""
    request, survey = prepared.request, prepared.survey
    settings = key_of(prepared.standins.setting._replace(repairs=True, stamp="").text())
    ledger = Ledger()
    old = stale.sort_out(survey, ledger, settings, prepared.goal.machines, request.fresh)
    if not request.no_verify:
        results.judge_pending(old, prepared.goal.machines, survey, ledger)
    build = _execute(prepared, old, ledger)
    neighbours.tell_outer_run(prepared.outer_run, [*build.written, *build.of_inner_runs])
    # The entries are saved before the verdict too, since that may be interrupted.
    entries.add(build, settings, ledger)
    verdict = None
    notes: list[Diagnostic] = []
    if build.status > 0:
        from .explain.table import causes  # a build that succeeds need not load these

        notes = causes(build)
    elif build.status == 0 and not request.no_verify:
        verdict = results.judge(build, old, ledger)
        entries.add_verdict(build, verdict, ledger)
        notes = verdict.notes
    status = CHECK_FAILED if verdict and verdict.has_failed else build.status
    return Finished(status, summary.lines(build, verdict), notes)


def _check(command: Sequence[str]) -> None:
    if sys.platform != "linux":
        help = "use WSL, or give the build the flags that archsel prints"
        raise ArchselError("bad-argument", "`archsel run` works only on Linux", help)
    if not command:
        raise ArchselError("bad-argument", "there is no command to run", "put the build's own command after --")
    if not shutil.which(command[0]) and command[0] != "nvcc":
        message = f"there is no command {quoted(command[0])}"
        raise ArchselError("missing-file", message, "for a shell's syntax, use sh -c")


def _execute(prepared: Prepared, old: OldFiles, ledger: Ledger) -> Build:
    survey = prepared.survey
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory("", "archsel-", ignore_cleanup_errors=True)))
        folder = str(scratch / "records")
        os.mkdir(folder)
        started_ns = os.stat(folder).st_mtime_ns
        command, changes = caches.for_uv(survey, cleanup)
        changes |= caches.reinstalling(stale.projects_of(old, ledger))
        changes |= caches.for_pip(scratch / "pip", survey) | caches.for_compilers(prepared.standins.file)
        changes |= prepared.standins.variables | _defaults(prepared) | {RECORDS_VARIABLE: folder}
        changes = variables.sparing_defaults(changes, survey.defaults)
        hook.write_setting(folder, scratch, scratch / "pip", prepared.request)
        neighbours.note_variables(folder, changes)
        cleanup.enter_context(neighbours.announced(folder))
        with times.set_back(old, neighbours.written_by_other_runs(folder), survey.tree.ninja_folders) as moves:
            status = execute.start(command, os.environ | changes)
        calls = records.read(folder)
        after = tree.scan(survey.folders)
        times.restore_copies(moves, after.binaries)
        of_inner_runs = neighbours.written_by_inner_runs(folder)
        of_others = {*of_inner_runs, *neighbours.written_by_other_runs(folder)}
        return Build(
            request=prepared.request,
            survey=survey,
            goal=prepared.goal,
            root=prepared.standins.root,
            variables=os.environ | changes,
            status=status,
            started_ns=started_ns,
            records=calls,
            events=Events(folder),
            tree=after,
            written=execute.written_files(calls, old.identities, after, started_ns, of_others),
            of_inner_runs=of_inner_runs,
        )


def _defaults(prepared: Prepared) -> dict[str, str]:
    """The variables that give way to the user's own."""
    defaults = {}
    if not prepared.goal.toolchain.planner.detection.gpus:
        defaults["FORCE_CUDA"] = "1"  # many a setup.py would build for the CPU alone
    if not prepared.request.no_repair:  # CMake 4 would refuse a project that asks for less, and others do not notice
        defaults["CMAKE_POLICY_VERSION_MINIMUM"] = "3.5"
    return {name: value for name, value in defaults.items() if name not in os.environ}
