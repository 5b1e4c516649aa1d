"""The files that CMake's and ninja's own records say that a build folder makes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ...standin.files import read_text
from . import cmake
from .tree import NINJA_LOG, Tree


def in_ninjas_log(folder: str) -> list[str]:
    """Their names, as seen from that folder."""
    return re.findall(r"(?m)^\d+\t\d+\t\d+\t([^\t]+)", read_text(f"{folder}/{NINJA_LOG}"))


def recorded(tree: Tree) -> Iterator[tuple[str, str]]:
    """Yield each with the folder that makes it. It may lie anywhere, as in the source tree."""
    for folder in tree.ninja_folders:
        yield from ((folder, os.path.normpath(os.path.join(folder, name))) for name in in_ninjas_log(folder))
    for script in tree.build_files:
        if script.endswith(".dir/cmake_clean.cmake"):
            folder = script.rpartition("/CMakeFiles/")[0]
            names = re.findall(r'(?m)^  "(.+)"$', read_text(script))
            yield from ((folder, os.path.normpath(os.path.join(folder, name))) for name in names)


def unpacked_folders(tree: Tree) -> tuple[str, ...]:
    """The folders that ExternalProject and FetchContent unpack archives into, each with a slash at its end."""
    scripts = (path for path in tree.build_files if os.path.basename(path).startswith("extract-"))
    named = (re.findall(r'get_filename_component\(directory "(.+)" ABSOLUTE', read_text(script)) for script in scripts)
    return tuple(os.path.join(os.path.realpath(folder), "") for folders in named for folder in folders)


def is_of_a_dropped_target(path: str) -> bool:
    """Whether CMake built it for a target that its folder no longer has, as after an option was turned off."""
    top = cmake.holding(os.path.dirname(path))
    if not top or not (present := read_text(f"{top.path}/CMakeFiles/TargetDirectories.txt").splitlines()):
        return False
    stem = os.path.basename(path).partition(".")[0]
    own = [f"{os.path.dirname(path)}/CMakeFiles/{name}.dir" for name in (stem, stem.removeprefix("lib"))]
    return any(map(os.path.isdir, own)) and set(own).isdisjoint(map(os.path.realpath, present))
