"""The libraries that come with a full toolkit, and that a small one lacks."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..diagnostics import ArchselError, one_of


class Library(NamedTuple):
    title: str
    package: str  # on conda-forge
    header: str  # a toolkit that has this has the library
    files: str  # a pattern for the start of its headers, and of its names after -l


LIBRARIES = {
    "cublas": Library("cuBLAS", "libcublas-dev", "cublas_v2.h", "cublas|nvblas"),
    "cufft": Library("cuFFT", "libcufft-dev", "cufft.h", "cufft|cudalibxt"),
    "curand": Library("cuRAND", "libcurand-dev", "curand.h", "curand"),
    "cusolver": Library("cuSOLVER", "libcusolver-dev", "cusolverDn.h", "cusolver"),
    "cusparse": Library("cuSPARSE", "libcusparse-dev", "cusparse.h", r"cusparse(?!Lt)"),
    "npp": Library("NPP", "libnpp-dev", "npp.h", "npp"),
    "nvrtc": Library("NVRTC", "cuda-nvrtc-dev", "nvrtc.h", "nvrtc"),
    "nvtx": Library("NVTX", "cuda-nvtx-dev", "nvtx3/nvToolsExt.h", "nvtx3|nvToolsExt"),
}
# How the names of the toolkit's shared libraries start.
_SHARED = """cudart cublas cudnn cufft cufile cupti curand cusolver cusparse nccl npp nvblas nvfatbin nvJitLink nvjpeg
    nvrtc nvToolsExt"""
SHARED = tuple(_SHARED.split())
# `import torch` loads these, so an extension finds them wherever they lie.
LOADED_BY_TORCH = ("cudart", "cublas", "cublasLt", "cudnn", "cufft", "curand", "cusparse", "nccl", "nvrtc")


def parse_libraries(text: str) -> frozenset[str]:
    """Reads all, none, or names such as "cuBLAS, libcurand"."""
    words = [word.removeprefix("lib") for word in re.findall(r"[^\s,;]+", text.lower())]
    names = {one_of(word, [*LIBRARIES, "all", "none"], "library") for word in words}
    if not names or ("none" in names and len(names) > 1):
        raise ArchselError(
            "bad-argument", "--libraries takes all, none, or a list of names", f"use {', '.join(LIBRARIES)}"
        )
    return frozenset(LIBRARIES if "all" in names else names - {"none"})


def library_of(name: str) -> str | None:
    """The one that has this header, or this name after -l."""
    return next((key for key, library in LIBRARIES.items() if re.match(library.files, name)), None)
