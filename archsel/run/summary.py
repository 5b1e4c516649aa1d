"""What `run` did, and the doubts that remain after a build that succeeded."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator

from ..cuda import catalog, coverage
from ..cuda.targets import version_text
from ..diagnostics import Diagnostic, warning
from ..text import counted, listed, names, printable
from .ended import Ended
from .setting import Record

_MOST_ROWS = 5
_LIKELY_REASONS = (
    "nothing was out of date, so any old objects remain: clean the build",
    "pip or uv took a prebuilt or cached wheel: add --no-binary NAME and --no-cache-dir",
    "the build names nvcc by an absolute path, or cached one: pass it NVCC=nvcc, or remove CMake's build folder",
    "ccache had every object, for these same targets, and all is well",
)


def lines(ended: Ended) -> Iterator[str]:
    if not ended.records:
        return
    compiles, plan = ended.compiles, ended.plan
    changes = Counter(_change(record) for record in compiles if set(record.before) != set(record.after))
    releases = sorted({record.release for record in compiles or ended.records})
    goal = f"{names(plan.targets)} (from {plan.source}, CUDA {listed(map(version_text, releases))})"
    yield f"archsel: changed {changes.total():,} of {counted(len(compiles), 'compile')} to serve {goal}"
    if ended.request.verbose:
        yield from (printable(f"  {record.output or '-'}: {_change(record)}") for record in ended.records)
        return
    yield from (f"  {count:,} {change}" for change, count in changes.most_common(_MOST_ROWS))
    if len(changes) > _MOST_ROWS:
        yield f"  and {len(changes) - _MOST_ROWS} more kinds; --verbose lists every call"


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
        reasons = "\n".join(["the likely reasons are:", *_LIKELY_REASONS])
        yield warning("nvcc-not-called", "nothing was compiled through archsel, so no targets were changed", reasons)
    if stale := leftovers(ended):
        files = listed((f"{ended.shown(path)} ({names(has)})" for path, has in stale.items()), 3)
        help = "if the build uses them, clean it and run again; a compile that names nvcc's own path goes round archsel"
        yield warning("old-objects", f"files that were built for other targets remain: {files}", help)


def _unserved(ended: Ended) -> Iterator[Diagnostic]:
    def missed(record: Record) -> list[int]:
        return [number for number in ended.capabilities if not coverage.chosen(record.after, number)]

    if narrow := [record for record in ended.compiles if record.after and missed(record)]:
        files = listed((os.path.basename(record.output) or "a file" for record in narrow), 3)
        has = names(sorted({target for record in narrow for target in record.after}))
        gpus = catalog.capability_list(sorted({number for record in narrow for number in missed(record)}))
        help = "that is fine if the project uses other kernels there"
        yield warning("unserved-gpu", f"the project builds {files} only for {has}, which will not run on {gpus}", help)
