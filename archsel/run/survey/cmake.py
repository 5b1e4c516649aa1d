"""A folder that CMake has configured, by its cache."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from ...standin.files import read_text

CACHE = "CMakeCache.txt"
_NVCC_ENTRIES = ("CMAKE_CUDA_COMPILER", "CUDA_NVCC_EXECUTABLE", "CUDAToolkit_NVCC_EXECUTABLE")


class CMakeFolder(NamedTuple):
    path: str
    cache: Mapping[str, str]

    @property
    def source(self) -> str:
        return self.cache.get("CMAKE_HOME_DIRECTORY", "")

    @property
    def nvcc(self) -> str:
        """The nvcc that it found; empty if it looked for none."""
        return next(filter(None, map(self.cache.get, _NVCC_ENTRIES)), "")

    @property
    def is_configured(self) -> bool:
        """Whether CMake would keep its compilers."""
        return os.path.isdir(os.path.join(self.path, "CMakeFiles"))

    @property
    def holds_a_failed_attempt(self) -> bool:
        return self.cache.get("CMAKE_CUDA_ARCHITECTURES") == "" or self.nvcc.endswith("NOTFOUND")


def at(folder: str) -> CMakeFolder | None:
    text = read_text(os.path.join(folder, CACHE))
    return CMakeFolder(folder, dict(re.findall(r"(?m)^(\w+):\w+=(.*)", text))) if text else None


def holding(folder: str) -> CMakeFolder | None:
    """The one that this folder lies in."""
    while folder.strip("/"):
        if found := at(folder):
            return found
        folder = os.path.dirname(folder)
    return None
