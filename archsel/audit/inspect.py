"""What is in these built files, and will it run?"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..binary.found import Binary, Broken, Found, NoCode, Passed, Unread
from ..binary.walk import Reading, walk
from ..cuda.coverage import Verdict
from ..cuda.machines import Machine
from ..cuda.targets import Target
from ..cuda.versions import catalog_toolkit
from ..diagnostics import ArchselError, Cure, Diagnostic, failure, warning, worded_errors
from ..plan.policy import Policy, build_plan
from ..pyenv.python import own_package_folders
from ..selection.machines import find_machines
from ..selection.plans import load_preset
from ..spec.expand import Host
from ..spec.grammar import parse
from ..spec.numbers import SpecArgument, as_text
from ..text import counted, listed, names
from . import baseline, sizes
from .files import Examined, examine
from .findings import gpu_findings, target_findings, unchecked
from .inspect_report import Comparison, InspectReport


class Inspection(NamedTuple):
    """The arguments of `inspect`."""

    paths: Sequence[str]
    installed: bool = False
    only: Sequence[str] = ()
    gpus: SpecArgument = None
    driver: object = None
    level: str = "partial"
    require: SpecArgument = None
    cuda: object = None
    sizes: bool = False
    baseline: str | None = None
    fleet: Sequence[str] = ()


class _Seen(NamedTuple):
    files: list[Examined]
    weighed: list[sizes.Weighed]
    reaches: list[baseline.Reach]
    others: list[Found]
    notes: list[Diagnostic]


def inspect(asked: Inspection, progress: Callable[[str], None] | None = None) -> InspectReport:
    level = Verdict.level(asked.level, Verdict.PARTIAL)
    if not asked.paths and not asked.installed:
        raise ArchselError("bad-argument", "there is nothing to inspect", ("give a path", Cure.INSTALLED))
    is_judging = asked.gpus is not None or bool(asked.fleet)
    if not is_judging and (asked.driver or level != Verdict.PARTIAL):
        raise ArchselError("bad-argument", "a driver or a level was given, but no GPU to judge", [Cure.GPU])
    machines, machine_notes = find_machines(asked.gpus, asked.driver, asked.fleet) if is_judging else ([], [])
    required, spec_notes = ([], []) if asked.require is None else _required(asked.require, asked.cuda)
    old = None if asked.baseline is None else baseline.read(asked.baseline, asked.only, progress)
    checking = bool(machines or required or old)
    seen = _read(
        asked, machines, required, Reading(asked.only, checking or asked.sizes, asked.sizes, progress=progress)
    )
    unread = [found for found in seen.others if isinstance(found, Unread)]
    if not seen.files:
        _refuse_nothing(asked, seen.others, unread, checking)
    notes = [*machine_notes, *spec_notes, *seen.notes]
    notes += [*gpu_findings(seen.files, machines, level), *target_findings(seen.files, required)]
    notes += _unchecked(asked.paths, seen, unread) if checking else []
    rows = sizes.sizes(seen.weighed) if asked.sizes else None
    notes += sizes.dead_weight(rows or (), seen.weighed)
    comparison = None
    if old and asked.baseline:
        notes += baseline.regressions(asked.baseline, old, [baseline.Built(_where(asked), seen.reaches)])
        comparison = _compared(asked.baseline, old, asked.paths, seen.reaches)
    empty = [found.path for found in seen.others if isinstance(found, NoCode)]
    return InspectReport(seen.files, machines, empty, unread, rows, comparison, notes)


def _read(asked: Inspection, machines: Sequence[Machine], required: Sequence[Target], reading: Reading) -> _Seen:
    seen = _Seen([], [], [], [], [])
    for found in walk([*asked.paths, *(own_package_folders() if asked.installed else ())], reading):
        if isinstance(found, Broken):
            raise found.error
        if not isinstance(found, Binary):
            seen.others.append(found)
            continue
        seen.files.append(examine(found, machines, required))
        if asked.sizes:
            seen.weighed.append(sizes.weigh(found))
        if asked.baseline:
            seen.reaches.append(baseline.reach(found))
        kinds = {kind for container in found.registered for kind in container.unknown_kinds}
        if unknown := sorted(kinds):
            message = f"{found.path} has images of unknown kind ({names(unknown)}), which count for nothing"
            seen.notes.append(warning("unread-file", message))
    return seen


def _required(require: SpecArgument, cuda: object) -> tuple[list[Target], list[Diagnostic]]:
    spec = parse(as_text(require), "require")
    if spec.blank:
        raise ArchselError("bad-argument", "the required spec is empty, so it would let anything pass")
    # This machine's nvcc has no bearing on a file that was built elsewhere.
    toolkit, notes = catalog_toolkit(cuda) if cuda else (None, [])
    with worded_errors({Cure.GPU: ""}):  # here GPUs are judged, and never stand for targets
        plan = build_plan(spec, Host(toolkit, load_preset), Policy())
    return list(plan.targets), [*notes, *(remark for remark in plan.notes if remark.code != "narrow-ptx")]


def _refuse_nothing(asked: Inspection, others: Sequence[Found], unread: Sequence[Unread], checking: bool) -> None:
    filtered = bool(others) and all(isinstance(found, Passed) and found.filtered for found in others)
    if checking or unread or filtered:
        what = f"no file that matches {listed(asked.only)} has GPU code" if asked.only else "no GPU code was found"
        lines = [f"{found.path} is unread: {found.why}" for found in unread[:10]]
        lines += [f"and {len(unread) - 10:,} more"] if len(unread) > 10 else []
        raise ArchselError("no-gpu-code", f"{what} in {_where(asked)}", "\n".join(["nothing was checked", *lines]))


def _unchecked(paths: Sequence[str], seen: _Seen, unread: Sequence[Unread]) -> Iterator[Diagnostic]:
    with_code = {file.package for file in seen.files}
    packages = dict.fromkeys(found.package for found in seen.others)
    without = [path for path in packages if path and path not in with_code]
    if named := [path for path in without if path in paths]:
        yield failure("no-gpu-code", f"no GPU code was found in {listed(named)}", "check that the build found nvcc")
    for found in unread:
        if found.is_essential:
            yield unchecked(found, is_error=True)
    if others := [found for found in unread if not found.is_essential]:
        yield warning("unread-file", f"{counted(len(others), 'file')} could not be read, and went unchecked")


def _compared(
    path: str, old: Sequence[baseline.Reach], paths: Sequence[str], new: Sequence[baseline.Reach]
) -> Comparison:
    before, after = ({target for file in files for target in file.targets} for files in (old, new))
    are_files = bool(paths) and all(map(os.path.isfile, [path, *paths]))
    return Comparison(
        path,
        tuple(sizes.in_order(after - before)),
        tuple(sizes.in_order(before - after)),
        sum(file.bytes for file in new) - sum(file.bytes for file in old),
        sum(map(os.path.getsize, paths)) - os.path.getsize(path) if are_files else None,
    )


def _where(asked: Inspection) -> str:
    return listed(asked.paths) or "this environment"
