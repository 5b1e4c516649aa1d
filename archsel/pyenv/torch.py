"""An installed PyTorch, read from its files: importing it takes seconds."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..cuda.targets import Pair, Toolkit
from ..cuda.versions import parse_cuda
from ..diagnostics import ArchselError

_PRELOADED = r'"(lib[\w-]+\.so)\.\*'


class Torch(NamedTuple):
    folder: Path
    version: str
    cuda: str | None  # None in a build for the CPU or ROCm
    hip: str | None

    @property
    def release(self) -> Pair | None:
        return parse_cuda(self.cuda) if self.cuda else None

    @property
    def cuda_major(self) -> int | None:
        return self.release[0] if self.release else None

    @property
    def preloaded(self) -> list[str]:
        """The libraries that importing it loads from NVIDIA's wheels by their path, each without its version."""
        start = self.folder / "__init__.py"
        text = start.read_text("utf-8", errors="replace") if start.is_file() else ""
        after_the_check = text.partition("/proc/self/maps")[2].partition("except")[0]
        if "_preload_cuda_deps(" not in after_the_check:
            return []
        return re.findall(_PRELOADED, after_the_check) or re.findall(_PRELOADED, text)

    @property
    def wheels_with_libraries(self) -> list[Path]:
        """The folders of NVIDIA's libraries beside it, without those that another major version of CUDA shares."""
        folders = sorted(self.folder.parent.glob("nvidia/*/lib"))
        return [each for each in folders if not re.fullmatch(rf"cu(?!{self.cuda_major})[0-9]+", each.parent.name)]

    @property
    def wheels(self) -> list[Path]:
        """The folders of NVIDIA's wheels beside it that have libraries and their headers, but for the runtime's."""
        if not self.release:
            return []
        folders = sorted(path.parent for path in self.folder.parent.glob("nvidia/*/include"))
        if self.release[0] >= 13:  # from which most share one folder; the others may be left from an older torch
            return sorted(folders, key=lambda folder: folder.name != f"cu{self.cuda_major}")
        return [folder for folder in folders if not re.fullmatch("cuda_(runtime|nvcc|cccl)|cu[0-9]+", folder.name)]

    def matches(self, toolkit: Toolkit) -> bool:
        return self.release is not None and self.release[0] == toolkit.release[0]

    def gencode_flags(self) -> str:
        header = self.folder / "include" / "ATen" / "cuda" / "CUDAConfig.h"
        flags = re.search(r'define NVCC_FLAGS_EXTRA "(.*arch=.*)"', _read(header)) if self.cuda else None
        if not flags:
            raise ArchselError("no-torch", f"torch {self.version} records no CUDA targets", "install a CUDA build")
        return flags[1]


def installed(or_active: bool = False) -> Torch:
    """This Python's; or, since under pipx that is archsel's alone, the active environment's."""
    spec = importlib.util.find_spec("torch")
    if spec and spec.origin:
        return at(Path(spec.origin).parent)
    if or_active and (found := in_environment(None)):
        return found
    help = "install it; under pip, also pass --no-build-isolation"
    raise ArchselError("no-torch", "torch is not installed for this Python", help)


def in_environment(name: str | None) -> Torch | None:
    """`name` is a Python or its prefix; None is the active one."""
    from . import python

    try:
        return among(python.find(name).sites)
    except ArchselError:
        return None


def among(sites: Iterable[Path]) -> Torch | None:
    return next((at(site / "torch") for site in sites if (site / "torch" / "version.py").is_file()), None)


def at(folder: Path) -> Torch:
    values = dict(re.findall(r"""^(\w+)[^=\n]*= *['"]([^'"]+)""", _read(folder / "version.py"), re.M))
    return Torch(folder, values.get("__version__", "of unknown version"), values.get("cuda"), values.get("hip"))


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", errors="replace")
    except OSError as error:
        raise ArchselError("no-torch", f"cannot read {path}: {error.strerror}", "reinstall torch") from None
