"""What `run` did, and the doubts that remain after a build that succeeded."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator

from ..cuda import catalog, coverage
from ..cuda.targets import version_text
from ..diagnostics import Diagnostic, warning
from ..text import counted, listed, names, printable
from .command import pythonic, torch_for
from .ended import Ended
from .setting import Record

_MOST_ROWS = 5


def lines(ended: Ended) -> Iterator[str]:
    yield from map(printable, [*_targets(ended), *_repairs(ended)])


def _targets(ended: Ended) -> Iterator[str]:
    records, compiles, plan = [record for record in ended.records if record.is_nvcc], ended.compiles, ended.plan
    if not records:
        return
    changed = (record for record in compiles if set(record.before) != set(record.after))
    changes = Counter(map(_change, changed))
    releases = sorted({record.release for record in compiles or records})
    goal = f"{names(plan.targets)} (from {plan.source}, CUDA {listed(map(version_text, releases))})"
    yield f"archsel: changed {changes.total():,} of {counted(len(compiles), 'compile')} to serve {goal}"
    if ended.request.verbose:
        yield from (f"  {record.output or '-'}: {_change(record)}" for record in records)
        return
    yield from (f"  {count:,} {change}" for change, count in changes.most_common(_MOST_ROWS))
    if len(changes) > _MOST_ROWS:
        yield f"  and {len(changes) - _MOST_ROWS} more kinds; --verbose lists every call"


def _repairs(ended: Ended) -> Iterator[str]:
    repaired = [record for record in ended.records if record.repairs]
    files: dict[tuple[str, ...], dict[str, None]] = {}
    for record in repaired:
        for repair in record.repairs:
            files.setdefault(tuple(repair), {})[record.name] = None
    if repaired:
        yield f"archsel: repaired {counted(len(repaired), 'call')}, and edited no file"
    for (trouble, advice), needing in files.items():
        yield f"  {trouble}: {listed(sorted(needing), len(needing) if ended.request.verbose else _MOST_ROWS)}"
        yield f"    to mend it for good, {advice}"


def _change(record: Record) -> str:
    return f"from {names(sorted(set(record.before))) or 'no target'} to {names(record.after) or 'no target'}"


def other_toolkits(ended: Ended) -> Iterator[Diagnostic]:
    """A build folder keeps the stand-in that it was configured with, and so that stand-in's toolkit."""
    others = {record.nvcc: record for record in ended.records if record.nvcc != ended.setting.toolkit.nvcc}
    for record in others.values():
        used = f"CUDA {version_text(record.release)} at {record.nvcc}"
        message = f"the build had cached {used}, and used that in place of {ended.toolkit} at {ended.toolkit.nvcc}"
        yield warning(
            "cached-toolkit", message, f"remove the build folder that holds {record.folder}, and configure anew"
        )


def doubts(ended: Ended) -> Iterator[Diagnostic]:
    from .leftovers import leftovers

    yield from _unserved(ended)
    if not ended.compiles:
        from .uncalled import warn

        yield warn(ended)
    yield from _other_parts(ended)
    if stale := leftovers(ended):
        files = listed((f"{ended.shown(path)} ({names(has)})" for path, has in stale.items()), 3)
        help = "if the build uses them, clean it and run again; a compile that names nvcc's own path goes round archsel"
        yield warning("old-objects", f"files that were built for other targets remain: {files}", help)


def _other_parts(ended: Ended) -> Iterator[Diagnostic]:
    """Headers or libraries of another toolkit, or of another torch, than the chosen one."""
    from . import project, pythons

    named = (folder for record in ended.records for folder in record.foreign)
    if others := list(filter(os.path.exists, named)):
        message = f"the build mixed {ended.toolkit} with the headers or libraries of {others[0]}"
        yield project.absolute_path(ended, others[0])._replace(severity="warning", message=message)
    used = {os.path.realpath(record.torch) for record in ended.records if record.torch}
    own = torch_for(ended.request.command) if used else None
    if own and os.path.realpath(own.folder) not in used:
        message = f"it was built against another torch than the installed {own.version}, and may not load"
        is_isolated = pythons.is_isolated(pythonic(ended.request.command))
        ways = [pythons.unisolated(ended, "build with the installed torch")] if is_isolated else []
        yield warning("other-torch", message, ways)


def _unserved(ended: Ended) -> Iterator[Diagnostic]:
    def missed(record: Record) -> list[int]:
        return [number for number in ended.capabilities if not coverage.chosen(record.after, number)]

    if narrow := [record for record in ended.compiles if record.after and missed(record)]:
        files = listed((os.path.basename(record.output) or "a file" for record in narrow), 3)
        has = names(sorted({target for record in narrow for target in record.after}))
        numbers = {number for record in narrow for number in missed(record)}
        gpus = catalog.capability_list(sorted(numbers))
        help = "that is fine if the project uses other kernels there"
        yield warning("unserved-gpu", f"the project builds {files} only for {has}, which will not run on {gpus}", help)
