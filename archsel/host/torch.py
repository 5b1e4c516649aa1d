"""An installed PyTorch, read from its files: importing it takes seconds."""

from __future__ import annotations

import importlib.util
import re
from pathlib import Path
from typing import NamedTuple

from ..cuda.targets import Toolkit
from ..cuda.versions import parse_cuda
from ..diagnostics import ArchselError


class Torch(NamedTuple):
    folder: Path
    version: str
    cuda: str | None  # None in a build for the CPU or ROCm
    hip: str | None

    def matches(self, toolkit: Toolkit) -> bool:
        return self.cuda is not None and parse_cuda(self.cuda)[0] == toolkit.release[0]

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


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", errors="replace")
    except OSError as error:
        raise ArchselError("no-torch", f"cannot read {path}: {error.strerror}", "reinstall torch") from None
