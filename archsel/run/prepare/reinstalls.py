"""The packages that uv would keep, though they were built for other machines or another torch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from ...binary.linkage import linkage_of
from ...cuda.coverage import Verdict
from ...cuda.machines import Machine
from ...pyenv import torch
from ...standin.setting import UV_REINSTALL_VARIABLE
from ...verdict.built import uses_cuda_or_torch
from ...verdict.packages import judge
from ..ledger import Ledger
from ..survey import asked, pins, pyproject
from ..survey.command import Step, Tool
from ..survey.project import Survey
from ..survey.tree import identity_of
from ..verify import torches
from ..verify.loads import loader_for


def for_uv(
    survey: Survey, stale_projects: Iterable[str], machines: Sequence[Machine], is_old: Callable[[str], bool]
) -> dict[str, str]:
    """Return the variable that has uv's stand-in build them again. uv does that only when it is told to."""
    names = set(filter(None, map(pyproject.name_of, stale_projects)))
    for step in survey.steps:
        if step.tool == Tool.UV:
            names.update(_unfit(step, machines, is_old))
    return {UV_REINSTALL_VARIABLE: " ".join(sorted(names))}


def is_outdated(ledger: Ledger, settings: str, is_fresh: bool, path: str) -> bool:
    """Whether a run built this installed file with other settings. With `is_fresh`, all that use CUDA are."""
    if is_fresh:
        linkage = linkage_of(path)
        return bool(linkage and uses_cuda_or_torch(linkage))
    identity = identity_of(path)
    entry = ledger.get(path, identity) if identity else None
    return bool(entry and entry.settings not in ("", settings))


def _unfit(step: Step, machines: Sequence[Machine], is_old: Callable[[str], bool]) -> Iterator[str]:
    """Yield the packages that it asks for, that were built from source, and that are old or would not run."""
    if not (environment := asked.environment_of(step)):
        return
    loader, own = loader_for(environment), torch.among(environment.sites)
    for package in filter(asked.is_from_source, asked.packages(step, environment, loader.packages)):
        used = torches.built_against(package)
        has_other_torch = used and (pins.arriving(step) or (own and torches.differ(used, own.version)))
        if has_other_torch or any(map(is_old, map(os.path.realpath, package.files))):
            yield package.name
            continue
        judged = judge(package, machines, loader, None)
        if judged.modules and any(judged.on(machine).verdict == Verdict.NONE for machine in machines):
            yield package.name
