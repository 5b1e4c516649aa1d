"""Which nvcc PyTorch will run, and whether it takes it."""

from __future__ import annotations

import os
import shutil

from ..cuda.targets import Toolkit
from ..diagnostics import ArchselError
from ..process.children import is_program, program
from ..pyenv.torch import Torch
from . import compiler


def check_match(torch: Torch, toolkit: Toolkit, nvcc: str | None = None) -> None:
    """`nvcc` is the one that torch will run, where that is known."""
    if not torch.matches(toolkit):
        built = f"with CUDA {torch.cuda}" if torch.cuda else "without CUDA"
        message = f"torch {torch.version} was built {built}, but {toolkit.nvcc or 'the toolkit'} is {toolkit}"
        help = f"install a torch for CUDA {toolkit.release[0]}, or point CUDA_HOME at torch's toolkit"
        raise ArchselError("torch-mismatch", message, help)
    if not toolkit.nvcc:
        return
    theirs, ours = nvcc or nvcc_for(cuda_home()), compiler.folders(toolkit.nvcc).programs
    if not theirs or compiler.folders(theirs).programs != ours:
        message = f"the plan is for {toolkit.nvcc}, but torch will use {theirs or 'no nvcc'}"
        unset = ", and unset PYTORCH_NVCC" if os.environ.get("PYTORCH_NVCC") else ""
        raise ArchselError("torch-mismatch", message, f"set CUDA_HOME={os.path.dirname(ours)}{unset}")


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
