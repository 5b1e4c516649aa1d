"""Causes that lie in a project's build files, or in its CMake folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ...cuda.libraries import LIBRARIES
from ...diagnostics import Diagnostic, failure
from ...standin.files import read_text
from ...text import listed
from ..build import Build
from ..survey import cmake, hints
from . import remedies


def absolute_path(build: Build, path: str) -> Diagnostic:
    message = f"the build names {path}, and so bypasses archsel's toolkit"
    remedy = remedies.intercepting(build)
    if failed := [folder for folder in remedies.cmake_folders(build) if folder.holds_a_failed_attempt]:
        request = build.request._replace(intercept=True)
        remedy = remedies.configuring_anew(failed, request, build.survey, remedy.sentence)
    place = next((place for place, named in hints.absolute_paths(build.survey) if named == path), None)
    return failure("absolute-path", message, remedy)._replace(place=place)


def bypassed(build: Build) -> Iterator[Diagnostic]:
    if not build.compiles and not build.intercepts and (found := next(hints.absolute_paths(build.survey), None)):
        yield absolute_path(build, found[1])


def failed_cmake_folder(build: Build) -> Iterator[Diagnostic]:
    """For one that was spoilt before the command. One that it spoilt itself has another cause."""
    for folder in build.survey.cmake_folders:
        if folder.holds_a_failed_attempt:
            held = "a failed attempt"
        elif os.path.isabs(folder.nvcc) and not os.path.exists(folder.nvcc) and not _is_named(folder.nvcc, build):
            held = f"a compiler that is not there, {folder.nvcc}"
        else:
            continue
        remedy = remedies.configuring_anew([folder], build.request, build.survey, "start afresh")
        yield failure("stale-cmake-folder", f"CMake's folder {build.survey.shown(folder.path)} holds {held}", remedy)


def native_with_no_gpu(build: Build) -> Iterator[Diagnostic]:
    """CMake finds `native` by running a program, and never passes it to nvcc."""
    asking = r"(?im)^(?!.*(?:STREQUAL|MATCHES))[^#\n]*CUDA_ARCHITECTURES\b.{0,40}\bnative\b"
    texts = {path: text for path, text in build.survey.texts.items() if path.endswith("CMakeLists.txt")}
    for folder in remedies.cmake_folders(build):
        texts[f"{folder.path}/{cmake.CACHE}"] = read_text(f"{folder.path}/{cmake.CACHE}")
    path = next((path for path, text in texts.items() if re.search(asking, text)), None)
    if path and not build.goal.toolchain.planner.detection.gpus:
        message = f"{build.survey.shown(path)} asks CMake for native, and no GPU is here"
        yield failure("no-gpu", message, f"set CMAKE_CUDA_ARCHITECTURES to {build.variables['CUDAARCHS']}")


def lacking_library(build: Build) -> Iterator[Diagnostic]:
    has_configured = build.records or build.survey.is_native
    if has_configured and (lacking := hints.libraries(build.survey) - build.goal.toolchain.installed.libraries):
        titles = listed(LIBRARIES[name].title for name in sorted(lacking))
        message = f"the likely cause: the project asks for {titles}, which {build.goal.toolkit} lacks"
        yield failure("missing-library", message, remedies.with_libraries(build, lacking))


def _is_named(nvcc: str, build: Build) -> bool:
    return any(path in nvcc for _, path in hints.absolute_paths(build.survey))
