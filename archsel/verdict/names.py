"""What a file's name tells: whose library it is, and which files are its alternatives."""

from __future__ import annotations

import os
import re

_NVIDIA_LIBRARY = r"""(lib)?(cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|cupti|cufile|cudss|custatevec|nccl|npp
    |nvjpeg|nvshmem|nvrtc|nvjitlink|nvperf|nvinfer|nvcomp|nvblas|cudadevrt|checkpoint(?=\.)|pcsampling)[\w-]*\.(so|dll|a)\b"""
_CUDA_VERSION = r"(?i)(?<![a-z])(cuda|cu)[_-]?(8|9|1[0-9])([._]?[0-9]|x)?(?![0-9])"


def is_nvidias(path: str) -> bool:
    return bool(re.match(_NVIDIA_LIBRARY, os.path.basename(path).lower(), re.VERBOSE))


def family(path: str) -> str:
    """Files whose names differ only in a CUDA version are alternatives: a package loads one of them."""
    return re.sub(_CUDA_VERSION, "cuda*", path)
