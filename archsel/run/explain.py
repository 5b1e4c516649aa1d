"""Why a build failed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..diagnostics import Diagnostic, failure
from ..failures.causes import known_cause
from ..failures.failure import Failure
from . import files
from .ended import Ended


def causes(ended: Ended) -> list[Diagnostic]:
    """The last failures, since a configure step fails some compiles on purpose."""
    failed = [record for record in ended.records if record.status][-8:]
    errors = (known_cause(Failure(record.complaint, record.words, record.release, os.environ)) for record in failed)
    return list(dict.fromkeys(error.diagnostic for error in errors if error)) or list(_native_with_no_gpu(ended))


def _native_with_no_gpu(ended: Ended) -> Iterator[Diagnostic]:
    """CMake finds `native` by running a program, and never passes it to nvcc."""
    from ..host import gpus

    asking = r"(?im)^[^#\n]*CUDA_ARCHITECTURES\b.{0,40}\bnative\b"
    for path in files.of_build(ended):
        if path.endswith(("CMakeLists.txt", "CMakeCache.txt")) and re.search(asking, Path(path).read_text("latin-1")):
            if not gpus.detect().gpus:
                message = f"{ended.shown(path)} asks CMake for native, and no GPU is here"
                yield failure("no-gpu", message, f"set CMAKE_CUDA_ARCHITECTURES to {ended.variables['CUDAARCHS']}")
            return
