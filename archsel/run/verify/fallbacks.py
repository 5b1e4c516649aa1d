"""Packages that were built for the CPU alone, because torch told their scripts that there is no GPU."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from ...diagnostics import Diagnostic, failure
from ...pyenv import torch
from ..build import Build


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


def _way_out(build: Build, torch_folder: str) -> str:
    asked = build.torch if build.torch and str(build.torch.folder) == torch_folder else None
    asked = asked or torch.among([Path(torch_folder).parent])
    if asked and not asked.cuda:
        return f"torch {asked.version} was built without CUDA, so install a CUDA build first"
    if build.goal.toolchain.planner.detection.gpus:
        return "torch cannot use this machine's GPU, and `archsel doctor` says why"
    return "it asked through another package, which archsel does not answer, so build where a GPU is visible"
