"""Sets up a stand-in for each host compiler that a build may call."""

from __future__ import annotations

import os
import platform
import shutil
from pathlib import Path

from ..host.files import write_if_changed
from ..host.folders import cached
from . import scripts, setting
from .variables import compiler_in, with_compiler

_NAMES = ("gcc", "g++", "cc", "c++", "clang", "clang++")
_VARIABLES = ("CC", "CXX", "CUDAHOSTCXX")


def install(root: Path, ccbin: str) -> dict[str, str]:
    """Gives the variables to set. The folder is named for its compilers, so a build that cached one keeps it."""
    of_other_runs = str(cached("host")).rpartition("-")[0]
    path = os.pathsep.join(folder for folder in os.get_exec_path() if not folder.startswith(of_other_runs))
    chosen = {name: compiler_in(os.environ.get(name, "")) for name in _VARIABLES}
    chosen = {name: it for name, it in chosen.items() if it and "nvcc" not in it}
    chosen = {name: it for name, it in chosen.items() if not it.startswith(of_other_runs)}
    # A compiler that is named by its path may share its name with another on PATH.
    places = {name: f"{name}/{os.path.basename(it)}" for name, it in chosen.items() if "/" in it}
    wanted = {name: name for name in [*_usual_names(path), *chosen.values()] if "/" not in name}
    wanted |= {place: chosen[name] for name, place in places.items()}
    found = {place: shutil.which(name, path=path) for place, name in wanted.items()}
    real = {place: os.path.abspath(compiler) for place, compiler in found.items() if compiler}
    folder = cached("host", root, sorted(real.items()))
    for place, compiler in real.items():
        write_if_changed(folder / place, scripts.for_host(root, compiler, folder), mode=0o755)
    if ccbin:  # CMake links with the compiler that nvcc names
        write_if_changed(root / setting.CCBIN, scripts.for_host(root, ccbin, (root / setting.CCBIN).parent), mode=0o755)
    named = {
        name: with_compiler(os.environ[name], str(folder / place)) for name, place in places.items() if place in real
    }
    return named | {"PATH": os.pathsep.join([str(root / "bin"), str(folder), path])}


def _usual_names(path: str) -> list[str]:
    """With those that Python's own build and old Makefiles use."""
    gcc = shutil.which("gcc", path=path)
    versioned = [file.name for file in Path(gcc).parent.glob("g[c+][c+]-[0-9]*")] if gcc else []
    return [*_NAMES, *(f"{platform.machine()}-linux-gnu-{name}" for name in ("gcc", "g++")), *versioned]
