"""Chooses the toolkit. A folder that CMake has configured keeps its own, or stops the run."""

from __future__ import annotations

import os
from typing import NamedTuple

from ...cuda.targets import Pair
from ...diagnostics import ArchselError
from ...host.folders import standin_root
from ...plan import choice
from ...pyenv.torch import Torch
from ...selection.toolchain import Toolchain, Wish, for_build
from ...standin import setting
from ...toolchain.fetch import Voice
from ...toolchain.installed import Installed
from ...toolchain.nvcc import Found
from ..explain.remedies import configuring_anew
from ..request import Request
from ..survey import hints
from ..survey.cmake import CMakeFolder
from ..survey.project import Survey


class _Kept(NamedTuple):
    folder: CMakeFolder
    toolkit: Installed | None  # None if its nvcc no longer works


def choose(request: Request, survey: Survey, voice: Voice, imported: Torch | None) -> Toolchain:
    """Choose for the torch that a build has imported. Until one has, the survey's guess at it counts."""
    torch = imported or survey.torch
    kept = [_Kept(folder, _toolkit_of(folder, torch)) for folder in _configured(survey)]
    wish = Wish(
        selection=request.selection,
        download=request.download,
        with_download=request.downloading().words,
        version=request.cuda,
        libraries=request.libraries,
        driver=request.driver,
        torch=torch,
        behind=behind,
        kept=kept[0].toolkit if kept else None,
        hints=hints.of(survey, torch),
        likely_torch=None if imported else _likely_torch(survey),
    )
    toolchain = for_build(wish, voice)
    for folder, toolkit in kept:
        if trouble := _trouble(folder, toolkit, toolchain, request):
            message = f"CMake's folder {survey.shown(folder.path)} was configured with {trouble}"
            raise ArchselError(
                "stale-cmake-folder", message, configuring_anew([folder], request, survey, "configure it anew")
            )
    return toolchain


def needs_the_preload(survey: Survey) -> bool:
    """Whether the project names a toolkit by its path, as a CMake folder does that was configured without archsel."""
    folders = filter(_compiles_cuda, _configured(survey))
    return any(hints.absolute_paths(survey)) or any(not standin_root(folder.nvcc) for folder in folders)


def _likely_torch(survey: Survey) -> Pair | None:
    """The CUDA of the torch that the survey expects, where that is a guess which must stop no build."""
    if survey.arriving_torch:
        return survey.arriving_torch.cuda if survey.may_use_torch else None
    return survey.torch.release if survey.torch and not survey.python_step else None


def behind(nvcc: str) -> str:
    """The real nvcc, where this is a stand-in."""
    root = standin_root(nvcc)
    found = setting.of_tree(root) if root else None
    return found.origin if found else nvcc


def _configured(survey: Survey) -> list[CMakeFolder]:
    """The CMake folders that the command builds, and whose nvcc it would keep."""
    if any(step.program == "rm" or "--fresh" in step.arguments for step in survey.steps):
        return []
    return [folder for folder in survey.cmake_folders if folder.is_configured and os.path.isabs(folder.nvcc)]


def _compiles_cuda(folder: CMakeFolder) -> bool:
    return "CMAKE_CUDA_COMPILER" in folder.cache or "CUDA_NVCC_EXECUTABLE" in folder.cache


def _toolkit_of(folder: CMakeFolder, torch: Torch | None) -> Installed | None:
    if standin_root(folder.nvcc) and behind(folder.nvcc) == folder.nvcc:
        return None
    try:
        return Installed(Found(behind(folder.nvcc), "CMake's cache"), torch.wheels if torch else [])
    except ArchselError:
        return None


def _trouble(folder: CMakeFolder, kept: Installed | None, toolchain: Toolchain, request: Request) -> str:
    """What is wrong with a folder's toolkit, as what follows "configured with"; empty if nothing is."""
    if not kept:
        return f"{folder.nvcc}, which no longer works"
    if kept.folders.programs == toolchain.installed.folders.programs:
        return ""
    if request.nvcc:
        return f"{kept}, and not with {toolchain.installed}"
    reason = choice.misfit(toolchain.needs, kept)
    return f"{kept}, which {reason}" if reason else ""
