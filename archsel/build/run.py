"""`archsel run`: anyone's build, with a stand-in for nvcc that makes each compile serve the plan."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..cuda import catalog, coverage
from ..cuda.machines import Machine
from ..diagnostics import ArchselError, Diagnostic, warning
from ..host import environment, nvcc
from ..host.failures import known_cause
from ..host.process import is_program
from ..plan.plan import Plan, picks_of, with_notes
from ..plan.retarget import Wanted
from ..selection.plans import Selection, make_plan, unserved
from ..text import counted, listed, names, printable, quoted
from . import install, setting
from .setting import Record

_MOST_ROWS = 5
_LIKELY_REASONS = (
    "nothing was out of date, so any old objects remain: clean the build",
    "pip or uv took a prebuilt or cached wheel: add --no-binary NAME and --no-cache-dir",
    "the build names nvcc by an absolute path, or cached one: pass it NVCC=nvcc, or remove CMake's build folder",
    "ccache had every object, for these same targets, and all is well",
)


class Finished(NamedTuple):
    exit_code: int
    summary: list[str]
    notes: list[Diagnostic]


def prepare(selection: Selection, command: Sequence[str]) -> Plan:
    """Everything that can be refused before the build starts."""
    if sys.platform != "linux":
        raise ArchselError(
            "bad-argument", "`archsel run` works only on Linux", "use WSL, or pass `archsel flags` to the build"
        )
    if not command:
        raise ArchselError("bad-argument", "there is no command to run", "write it as in: archsel run -- make")
    compiler = install.behind(nvcc.require(selection.nvcc).path)
    if not shutil.which(command[0]) and command[0] != "nvcc":
        raise ArchselError(
            "missing-file", f"there is no command {quoted(command[0])}", "for a shell's syntax, use sh -c"
        )
    plan = make_plan(selection._replace(nvcc=compiler, fallback="none"))
    notes = [remark for remark in plan.notes if remark.code != "extra-targets"]  # the stand-in takes those out
    if plan.source in environment.SPEC_VARIABLES and selection.gpus is None and not selection.fleet:
        from ..host import gpus  # containers preset these variables

        notes += unserved(plan, list(map(Machine, gpus.detect().gpus)))
    ways = ("pass --spec Auto",) if plan.source in environment.SPEC_VARIABLES else ()
    return with_notes(plan, [n._replace(ways=ways or n.ways) if n.code == "unserved-gpu" else n for n in notes])


def run(plan: Plan, command: Sequence[str], namespace: str | None, verbose: bool) -> Finished:
    from ..host import foreground  # it cannot be imported on Windows

    env = os.environ | install.install(plan, namespace)
    env.pop(setting.INSIDE_VARIABLE, None)
    program = shutil.which(command[0], path=env["PATH"]) or command[0]
    with tempfile.NamedTemporaryFile(prefix="archsel-", suffix=".log") as log:
        env[setting.LOGS_VARIABLE] = os.pathsep.join(filter(None, [os.environ.get(setting.LOGS_VARIABLE), log.name]))
        foreground.adopt_orphans()
        exit_code = foreground.run(*_launchable(program, command), env)
        records = list(setting.records(log.name))
    notes = _causes(records) if exit_code else [*_unserved(plan, records), *_missed(plan, records, command)]
    return Finished(exit_code, list(_summary(plan, records, verbose)), notes)


def _launchable(program: str, command: Sequence[str]) -> tuple[str, Sequence[str]]:
    """A shell runs a script that has no #! line by itself."""
    if is_program(program) and os.access(program, os.R_OK):
        with open(program, "rb") as file:
            if not file.read(4).startswith((b"#!", b"\x7fELF")):
                return "/bin/sh", ["sh", program, *command[1:]]
    return program, command


def _summary(plan: Plan, records: Sequence[Record], verbose: bool) -> Iterator[str]:
    if not records:
        return
    compiles = [record for record in records if record.compiles]
    changes = Counter(_change(record) for record in compiles if set(record.before) != set(record.after))
    goal = f"{names(plan.targets)} (from {plan.source}, {plan.toolkit})"
    yield f"archsel: changed {changes.total():,} of {counted(len(compiles), 'compile')} to serve {goal}"
    if verbose:
        yield from (printable(f"  {record.output or '-'}: {_change(record)}") for record in records)
        return
    yield from (f"  {count:,} {change}" for change, count in changes.most_common(_MOST_ROWS))
    if len(changes) > _MOST_ROWS:
        yield f"  and {len(changes) - _MOST_ROWS} more kinds; --verbose lists every call"


def _change(record: Record) -> str:
    return f"from {names(sorted(set(record.before))) or 'no target'} to {names(record.after) or 'no target'}"


def _causes(records: Sequence[Record]) -> list[Diagnostic]:
    """The last failures, since a configure step fails some compiles on purpose."""
    failed = [record for record in records if record.complaint][-8:]
    errors = filter(None, (known_cause(record.complaint, record.command) for record in failed))
    return list(dict.fromkeys(error.diagnostic for error in errors))


def _unserved(plan: Plan, records: Sequence[Record]) -> Iterator[Diagnostic]:
    capabilities = [number for number in Wanted.of(picks_of(plan)).own if coverage.chosen(plan.targets, number)]
    narrow = [
        (record, missed)
        for record in records
        if record.compiles
        and record.after
        and (missed := [n for n in capabilities if not coverage.chosen(record.after, n)])
    ]
    if narrow:
        files = listed((os.path.basename(record.output) or "a file" for record, _ in narrow), 3)
        has = names(sorted({target for record, _ in narrow for target in record.after}))
        gpus = catalog.capability_list(sorted({number for _, missed in narrow for number in missed}))
        help = "that is fine if the project uses other kernels there"
        yield warning("unserved-gpu", f"the project builds {files} only for {has}, which will not run on {gpus}", help)


def _missed(plan: Plan, records: Sequence[Record], command: Sequence[str]) -> Iterator[Diagnostic]:
    from .leftovers import leftovers

    assert plan.toolkit
    if not any(record.compiles for record in records):
        reasons = "\n".join(["the likely reasons are:", *_LIKELY_REASONS])
        yield warning("nvcc-not-called", "nothing was compiled through archsel, so no targets were changed", reasons)
    named = filter(os.path.isdir, (word.rpartition("=")[2] for word in command[1:]))
    folders = [".", *named, *(record.folder for record in records)]
    fresh = {os.path.realpath(os.path.join(record.folder, record.output)) for record in records if record.compiles}
    if stale := leftovers(folders, fresh, Wanted.of(picks_of(plan)), plan.toolkit):
        files = listed((f"{os.path.relpath(path)} ({names(has)})" for path, has in stale.items()), 3)
        help = "if the build uses them, clean it and run again; a compile that names nvcc's own path goes round archsel"
        yield warning("old-objects", f"files that were built for other targets remain: {files}", help)
