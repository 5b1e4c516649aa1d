"""Builds that went on without their kernels: torch said that there is no GPU, or a compile failed."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from ...diagnostics import Diagnostic, failure
from ...pyenv import torch
from ...standin.records import Record
from ...text import listed
from ..build import Build

_MAY_FAIL = r"test|check|probe|detect|dummy|^(try|has|have)[_-]"  # a project's own probes have such names


def findings(build: Build, with_kernels: Collection[str]) -> Iterator[Diagnostic]:
    """`with_kernels` are the files that have device code, and that this run built or found up to date."""
    compiled = [path for record in build.calls if record.is_nvcc for path in (record.folder, *record.sources)]
    for folder, torch_folder in build.events.refused_a_gpu.items():
        inside = os.path.join(folder, "")
        if any(os.path.join(path, "").startswith(inside) for path in (*compiled, *with_kernels)):
            continue
        script = build.survey.shown(os.path.join(folder, "setup.py"))
        message = f"{script} asked torch for a GPU, was told that there is none, and built no device code"
        yield failure("cpu-only", message, [_way_out(build, torch_folder), "to build for the CPU, set FORCE_CUDA=0"])


def swallowed_failures(build: Build) -> list[Diagnostic]:
    """The .cu files of the project's that never compiled, though the command exited 0, and why."""
    own = set(build.survey.tree.cuda_sources)
    failed: dict[str, Record] = {}
    made = set()
    for record in build.calls:
        for source in record.sources if record.is_nvcc else ():
            path = os.path.normpath(os.path.join(record.folder, source))
            if not record.status:
                made.add(path)
            elif (path in own or record.torch) and not re.search(_MAY_FAIL, os.path.basename(path).lower()):
                failed[path] = record
    lost = {path: record for path, record in failed.items() if path not in made}
    if not lost:
        return []
    from ..explain.table import causes  # a build that succeeds need not load these

    message = f"the command went on without {listed(map(build.survey.shown, lost), 3)}, which did not compile"
    finding = failure("compile-failed", message, "if the result is of use without that, pass --no-verify")
    return [*causes(build._replace(records=list(lost.values()))), finding]


def _way_out(build: Build, torch_folder: str) -> str:
    asked = build.torch if build.torch and str(build.torch.folder) == torch_folder else None
    asked = asked or torch.among([Path(torch_folder).parent])
    if asked and not asked.cuda:
        return f"torch {asked.version} was built without CUDA, so install a CUDA build first"
    if build.goal.toolchain.planner.detection.gpus:
        return "torch cannot use this machine's GPU, and `archsel doctor` says why"
    return "it asked through another package, which archsel does not answer, so build where a GPU is visible"
