"""The packages that uv would keep, though they were built for other machines or another torch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ...cuda.coverage import Verdict
from ...cuda.machines import Machine
from ...pyenv import torch
from ...standin.setting import UV_REINSTALL_VARIABLE
from ...verdict.packages import judge
from ..survey import asked, pins, pyproject
from ..survey.command import Step, Tool
from ..survey.project import Survey
from ..verify import torches
from ..verify.loads import loader_for


def for_uv(survey: Survey, stale_projects: Iterable[str], machines: Sequence[Machine]) -> dict[str, str]:
    """Return the variable that has uv's stand-in build them again. uv does that only when it is told to."""
    names = set(filter(None, map(pyproject.name_of, stale_projects)))
    for step in survey.steps:
        if step.tool == Tool.UV:
            names.update(_unfit(step, machines))
    return {UV_REINSTALL_VARIABLE: " ".join(sorted(names))}


def _unfit(step: Step, machines: Sequence[Machine]) -> Iterator[str]:
    """Yield the packages that it asks for, that were built from source, and that would not run."""
    if not (environment := asked.environment_of(step)):
        return
    loader, own = loader_for(environment), torch.among(environment.sites)
    for package in filter(asked.is_from_source, asked.packages(step, environment, loader.packages)):
        used = torches.built_against(package)
        if used and (pins.arriving(step) or (own and torches.differ(used, own.version))):
            yield package.name
            continue
        judged = judge(package, machines, loader, None)
        if judged.modules and any(judged.on(machine).verdict == Verdict.NONE for machine in machines):
            yield package.name
