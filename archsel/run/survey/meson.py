"""A folder that Meson has configured."""

from __future__ import annotations

import json
import os
import re

from ...host.folders import standin_root
from ...standin.files import read_text


def standin_in(folder: str) -> str | None:
    """The stand-in for nvcc whose headers and libraries this folder has kept; None if it has none."""
    if not os.path.isdir(os.path.join(folder, "meson-private")):
        return None
    includes = set(re.findall(r"-(?:I|isystem)(/[^\s']+)", read_text(os.path.join(folder, "build.ninja"))))
    root = next(filter(None, map(standin_root, sorted(includes))), None)
    return root and os.path.join(root, "bin", "nvcc")


def found_no_nvcc(folder: str) -> bool:
    """Whether the project asked for CUDA when this folder was configured, and went on without it."""
    return "language cuda for the host machine not found" in read_text(f"{folder}/meson-logs/meson-log.txt")


def source_of(folder: str) -> str:
    try:
        return str(json.loads(read_text(f"{folder}/meson-info/meson-info.json"))["directories"]["source"])
    except (ValueError, KeyError):
        return "."
