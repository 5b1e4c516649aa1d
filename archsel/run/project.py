"""Causes that lie in a project's build files, or in its CMake folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..cuda.libraries import LIBRARIES
from ..diagnostics import Diagnostic, failure
from ..host import gpus
from ..text import listed
from . import again, files
from .ended import Ended


def causes(ended: Ended) -> Iterator[Diagnostic]:
    """For a build that failed where no compiler did."""
    yield from _native_with_no_gpu(ended)
    yield from stale_cache(ended)
    if not ended.compiles:
        yield from going_round(ended)
    if lacking := again.project_libraries(ended) - ended.toolchain.installed.libraries:
        titles = listed(LIBRARIES[name].title for name in sorted(lacking))
        message = f"the likely cause: the build's files ask for {titles}, which {ended.toolkit} lacks"
        yield failure("missing-library", message, again.with_libraries(ended, lacking))


def going_round(ended: Ended) -> Iterator[Diagnostic]:
    if not ended.request.intercept and (found := next(files.absolute_paths(ended), None)):
        yield absolute_path(ended, found[1])


def absolute_path(ended: Ended, path: str) -> Diagnostic:
    """absolute-path | the build names nvcc or its folder by an absolute path | the same command with `--intercept`"""
    remedy = again.anew(ended, ended.request._replace(intercept=True), "send it to the chosen toolkit")
    cause = failure("absolute-path", f"the build names {path}, and so goes round archsel's toolkit", remedy)
    return cause._replace(place=next((place for place, named in files.absolute_paths(ended) if named == path), None))


def stale_cache(ended: Ended) -> Iterator[Diagnostic]:
    """stale-cmake-folder | CMake's folder holds a failed attempt, or another compiler | removing its cache"""
    for path in files.of_build(ended):
        if os.path.basename(path) != "CMakeCache.txt":
            continue
        cache = dict(re.findall(r"(?m)^(\w+):\w+=(.*)", Path(path).read_text("utf-8", "replace")))
        nvcc = cache.get("CMAKE_CUDA_COMPILER") or cache.get("CUDA_NVCC_EXECUTABLE", "")
        is_ours = os.path.exists(nvcc) and "/archsel/run-" in nvcc
        if cache.get("CMAKE_CUDA_ARCHITECTURES") == "" or nvcc.endswith("NOTFOUND"):
            held = "a failed attempt"
        elif os.path.isabs(nvcc) and not is_ours and not any(found in nvcc for _, found in files.absolute_paths(ended)):
            held = f"another compiler, {nvcc}"
        else:
            continue
        message = f"CMake's folder {ended.shown(os.path.dirname(path))} holds {held}"
        yield failure("stale-cmake-folder", message, again.anew(ended, ended.request, "start afresh"))


def _native_with_no_gpu(ended: Ended) -> Iterator[Diagnostic]:
    """no-gpu | the project asks CMake for `native`, and no GPU is here | the list to set"""
    # CMake finds `native` by running a program, and never passes it to nvcc.
    asking = r"(?im)^[^#\n]*CUDA_ARCHITECTURES\b.{0,40}\bnative\b"
    for path in files.of_build(ended):
        if path.endswith(("CMakeLists.txt", "CMakeCache.txt")) and re.search(asking, Path(path).read_text("latin-1")):
            if not gpus.detect().gpus:
                message = f"{ended.shown(path)} asks CMake for native, and no GPU is here"
                yield failure("no-gpu", message, f"set CMAKE_CUDA_ARCHITECTURES to {ended.variables['CUDAARCHS']}")
            return
