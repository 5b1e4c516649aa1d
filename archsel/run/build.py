"""`archsel run`: anyone's build, with a stand-in for nvcc that makes each compile serve the plan."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from ..cuda.machines import Machine
from ..diagnostics import ArchselError, Diagnostic
from ..host import environment
from ..host.process import is_program
from ..plan.plan import Plan, with_notes
from ..selection.plans import make_plan, unserved
from ..text import quoted
from ..toolchain import nvcc
from . import install, setting, summary
from .ended import Ended
from .request import Request


class Finished(NamedTuple):
    status: int  # negative for a signal
    summary: list[str]
    notes: list[Diagnostic]


def prepare(request: Request) -> Plan:
    """Everything that can be refused before the build starts."""
    _check(request.command)
    compiler = install.behind(nvcc.require(request.nvcc).path)
    plan = make_plan(request.selection._replace(nvcc=compiler))
    notes = [remark for remark in plan.notes if remark.code != "extra-targets"]  # the stand-in takes those out
    if plan.source not in environment.SPEC_VARIABLES:
        return with_notes(plan, notes)
    if request.gpus is None and not request.fleet:
        from ..host import gpus  # containers preset these variables

        notes += unserved(plan, list(map(Machine, gpus.detect().gpus)))
    ways = (request._replace(spec="Auto").remedy("build for the GPUs instead"),)
    return with_notes(plan, [note._replace(ways=ways) if note.code == "unserved-gpu" else note for note in notes])


def _check(command: Sequence[str]) -> None:
    if sys.platform != "linux":
        help = "use WSL, or give the build the flags that archsel prints"
        raise ArchselError("bad-argument", "`archsel run` works only on Linux", help)
    if not command:
        raise ArchselError("bad-argument", "there is no command to run", "put the build's own command after --")
    if not shutil.which(command[0]) and command[0] != "nvcc":
        message = f"there is no command {quoted(command[0])}"
        raise ArchselError("missing-file", message, "for a shell's syntax, use sh -c")


def run(request: Request, plan: Plan) -> Finished:
    from ..host import foreground  # it cannot be imported on Windows

    chosen, variables = install.install(plan, request.cub_namespace)
    folder, env = os.getcwd(), os.environ | variables
    env.pop(setting.INSIDE_VARIABLE, None)
    program = shutil.which(request.command[0], path=env["PATH"]) or request.command[0]
    with tempfile.NamedTemporaryFile(prefix="archsel-", suffix=".log") as log:
        env[setting.LOGS_VARIABLE] = os.pathsep.join(filter(None, [os.environ.get(setting.LOGS_VARIABLE), log.name]))
        foreground.adopt_orphans()
        status = foreground.run(*_launchable(program, request.command), env)
        ended = Ended(request, plan, chosen, folder, env, list(setting.records(log.name)))
    notes = list(summary.other_toolkits(ended))
    if status > 0:
        from .explain import causes

        notes += causes(ended)
    elif status == 0:
        notes += summary.doubts(ended)
    return Finished(status, list(summary.lines(ended)), notes)


def _launchable(program: str, command: Sequence[str]) -> tuple[str, Sequence[str]]:
    """A shell runs a script that has no #! line by itself."""
    if is_program(program) and os.access(program, os.R_OK):
        with open(program, "rb") as file:
            if not file.read(4).startswith((b"#!", b"\x7fELF")):
                return "/bin/sh", ["sh", program, *command[1:]]
    return program, command
