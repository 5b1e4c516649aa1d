"""Why a build that succeeded compiled no device code through archsel."""

from __future__ import annotations

import os
import re
import shutil
from itertools import chain
from pathlib import Path

from ..diagnostics import Diagnostic, Help, warning
from . import files, project, pythons
from .command import pythonic
from .ended import Ended


def warn(ended: Ended) -> Diagnostic:
    cause = next(chain(project.stale_cache(ended), project.going_round(ended), pythons.asks_for_a_gpu(ended)), None)
    reason, help = (cause.message, cause.ways) if cause else _reason(ended)
    message = f"no device code was compiled through archsel: {reason}"
    return warning("nvcc-not-called", message, help)._replace(place=cause.place if cause else None)


def _reason(ended: Ended) -> tuple[str, Help]:
    objects = [path for path in files.of_build(ended) if path.endswith(".o") and os.path.isfile(path)]
    has_new_objects = any(os.stat(path).st_mtime >= ended.started for path in objects)
    if has_new_objects and shutil.which("ccache") and _uses_ccache(ended):
        return "ccache had every object", "it keeps them apart by their targets, so all is well"
    if not ended.calls and re.search(r"\b(install|sync|add)\b", " ".join(pythonic(ended.request.command))):
        help = "to build from source, add --force-reinstall --no-deps --no-cache-dir --no-binary NAME"
        return "the package was installed already, or came as a prebuilt or cached wheel", help
    if ended.calls and has_new_objects and not any(path.endswith(".cu.o") for path in objects):
        return "the build compiled host code alone", "see whether one of its options turns CUDA on"
    if objects or not ended.calls:
        return "nothing was out of date", "if it was built for other targets before, clean it and run again"
    return "the build called no nvcc", "if it only configures, the next step goes under `archsel run` too"


def _uses_ccache(ended: Ended) -> bool:
    texts = [*ended.request.command, *ended.variables.values(), *(line for _, line in files.build_lines(ended))]
    caches = (path for path in files.of_build(ended) if path.endswith("CMakeCache.txt"))
    texts += (Path(path).read_text("latin-1") for path in caches)
    return any("ccache" in text for text in texts)
