"""The files that CMake's and ninja's own records say that a build folder makes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ...standin.files import read_text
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
