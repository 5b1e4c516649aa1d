"""An installed PyTorch, read from its files: importing it takes seconds."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from ..cuda.targets import Toolkit
from ..cuda.versions import parse_cuda
from ..diagnostics import ArchselError
from . import compiler
from .process import is_program, program


class Torch(NamedTuple):
    folder: Path
    version: str
    cuda: str | None  # None in a build for the CPU or ROCm
    hip: str | None

    def matches(self, toolkit: Toolkit) -> bool:
        return self.cuda is not None and parse_cuda(self.cuda)[0] == toolkit.release[0]

    def check(self, toolkit: Toolkit, nvcc: str | None = None) -> None:
        """`nvcc` is the one that torch will run, where that is known."""
        if not self.matches(toolkit):
            built = f"with CUDA {self.cuda}" if self.cuda else "without CUDA"
            message = f"torch {self.version} was built {built}, but {toolkit.nvcc or 'the toolkit'} is {toolkit}"
            help = f"install a torch for CUDA {toolkit.release[0]}, or point CUDA_HOME at torch's toolkit"
            raise ArchselError("torch-mismatch", message, help)
        if not toolkit.nvcc:
            return
        theirs, ours = nvcc or nvcc_for(cuda_home()), compiler.folders(toolkit.nvcc).programs
        if not theirs or compiler.folders(theirs).programs != ours:
            message = f"the plan is for {toolkit.nvcc}, but torch will use {theirs or 'no nvcc'}"
            unset = ", and unset PYTORCH_NVCC" if os.environ.get("PYTORCH_NVCC") else ""
            raise ArchselError("torch-mismatch", message, f"set CUDA_HOME={os.path.dirname(ours)}{unset}")

    def gencode_flags(self) -> str:
        header = self.folder / "include" / "ATen" / "cuda" / "CUDAConfig.h"
        flags = re.search(r'define NVCC_FLAGS_EXTRA "(.*arch=.*)"', _read(header)) if self.cuda else None
        if not flags:
            raise ArchselError("no-torch", f"torch {self.version} records no CUDA targets", "install a CUDA build")
        return flags[1]


def installed() -> Torch:
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        help = "install it; under pip, also pass --no-build-isolation"
        raise ArchselError("no-torch", "torch is not installed for this Python", help)
    return at(Path(spec.origin).parent)


def at(folder: Path) -> Torch:
    values = dict(re.findall(r"""^(\w+)[^=\n]*= *['"]([^'"]+)""", _read(folder / "version.py"), re.M))
    return Torch(folder, values.get("__version__", "of unknown version"), values.get("cuda"), values.get("hip"))


def cuda_home() -> str:
    """As torch finds it. It never reads CUDACXX."""
    on_path = shutil.which("nvcc")
    guess = os.path.dirname(os.path.dirname(on_path)) if on_path else "/usr/local/cuda"
    return os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or guess


def nvcc_for(home: str | None, with_ninja: bool = True) -> str | None:
    """The nvcc that torch will run. PYTORCH_NVCC may put a launcher, such as ccache, before it."""
    if with_ninja and (words := os.environ.get("PYTORCH_NVCC", "").split()):
        return shutil.which(next((word for word in words if "nvcc" in os.path.basename(word)), words[0]))
    return path if home and is_program(path := program(os.path.join(home, "bin"), "nvcc")) else None


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", errors="replace")
    except OSError as error:
        raise ArchselError("no-torch", f"cannot read {path}: {error.strerror}", "reinstall torch") from None
