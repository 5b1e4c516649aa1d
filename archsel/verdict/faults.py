"""What a missing library or symbol says of how a module was built."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from ..binary.dynamic import is_torchs
from ..pyenv.torch import Torch

_OF_TORCH = re.compile(rb"_Z\w{0,4}?N[KVR]*(?:3c10|2at|5torch|6caffe2)|aoti_torch_|torch_|THP|THC")
_OF_CUDA = re.compile(
    rb"_*(?:nccl|nvJitLink|nvshmem|cu(?:da|blas|blasLt|dnn|fft|pti|rand|solver|sparse|sparseLt))[A-Z_]"
)
_OF_PYTHON_OR_THE_DRIVER = re.compile(rb"_?Py|cu[A-Z]|nvml[A-Z]")
_OLD_STRING = re.compile(rb"_ZNK?Ss|.*[KRP]Ss")
_LONGEST = 80


class Fault(NamedTuple):
    """Why a module cannot load."""

    lack: str
    meaning: str
    is_of_cuda_or_torch: bool = True  # else the symbol is the project's own
    lacks_kernels: bool = False  # it is named like one that a .cu file would give

    def __str__(self) -> str:
        return f"needs {self.lack}: {self.meaning}"


def telling(needed: frozenset[bytes], is_whole: bool, is_torchs_own: bool) -> frozenset[bytes]:
    """The symbols to look for. Where some other library is missing, any but torch's may be that one's."""
    if is_torchs_own:  # its libraries come together, and only NVIDIA's can be at odds with them
        return cudas(needed) if is_whole else frozenset()
    if not is_whole:
        return frozenset(filter(_OF_TORCH.match, needed))
    return frozenset(name for name in needed if not _OF_PYTHON_OR_THE_DRIVER.match(name))


def is_cudas_or_torchs(name: bytes) -> bool:
    """Whether this is the name of one of their symbols, the driver's too."""
    return bool(_OF_CUDA.match(name) or _OF_TORCH.match(name) or re.match(rb"cu[A-Z]", name))


def cudas(symbols: frozenset[bytes]) -> frozenset[bytes]:
    """Those that CUDA's runtime and libraries give."""
    return frozenset(filter(_OF_CUDA.match, symbols))


def of_library(name: str, torch: Torch | None, present: Collection[str]) -> Fault:
    if is_torchs(name):
        lacking = "torch is not installed" if not torch else "this torch has no CUDA" if not torch.cuda else ""
        return Fault(name, lacking or "it was built for another torch")
    stem = name.partition(".so")[0]
    if other := next((each for each in present if each.startswith(f"{stem}.so.")), None):
        return Fault(name, f"it was built for another CUDA, and the environment has {other}")
    return Fault(name, "that part of CUDA is neither in the environment nor on the loader's path")


def of_symbols(lacking: Collection[bytes], c10: bytes, has_gpu_code: bool) -> Fault:
    if theirs := sorted(filter(_OF_TORCH.match, lacking)):
        is_new_abi = b"__cxx11" in c10
        other_abi = _OLD_STRING.match if is_new_abi else re.compile(b"__cxx11").search
        if c10 and (name := next(filter(other_abi, theirs), None)):
            return Fault(_readable(name), f"it was built for a torch with the {'old' if is_new_abi else 'new'} C++ ABI")
        return Fault(_readable(theirs[0]), "it was built for another torch")
    if nvidias := sorted(cudas(frozenset(lacking))):
        return Fault(_readable(nvidias[0]), "it was built for another version of CUDA's libraries")
    launchers = sorted(name for name in lacking if re.search(rb"(?i)cuda|gpu|kernel|launch", name))
    if launchers:
        meaning = f"it was built without {'some of ' * has_gpu_code}its .cu files"
        return Fault(_readable(launchers[0]), meaning, is_of_cuda_or_torch=False, lacks_kernels=True)
    meaning = "it was built without one of its sources, or against other libraries"
    return Fault(_readable(min(lacking)), meaning, is_of_cuda_or_torch=False)


def of_unlinked_cuda(lacking: Collection[bytes]) -> Fault:
    return Fault(_readable(min(lacking)), "it was linked without that part of CUDA")


def _readable(symbol: bytes) -> str:
    """A C++ name without its arguments."""
    text = symbol.decode(errors="replace")
    if not (start := re.match(r"_Z(N[KVR]*)?(?=[0-9])", text)):
        return text[:_LONGEST]
    parts: list[str] = []
    rest = text[start.end() :]
    while (size := re.match("[0-9]{1,4}", rest)) and (start[1] or not parts):
        end = size.end() + int(size[0])
        parts.append(rest[size.end() : end])
        rest = rest[end:]
    return "::".join(parts)[:_LONGEST]
