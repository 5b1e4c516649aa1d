"""Folders of links that look like a whole toolkit. Each can be made again in place, also by two processes at once."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..host.files import write_if_changed

# A toolkit may share its bin with a whole system, which must not move to the front of PATH.
_PROGRAMS = """crt nvcc.profile ptxas nvlink fatbinary cudafe++ bin2c __nvcc_device_query cuobjdump nvdisasm nvprune
    cu++filt"""

PROFILE = "nvcc.profile"
# With LD_RUN_PATH, a program that nvcc links finds the libraries again.
_PROFILE_TEXT = """TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH):$(_HERE_):
LD_RUN_PATH ?= $(TOP)/lib
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib/stubs" "-L$(TOP)/lib"
"""
_PROFILE_FOR_CCCL = 'SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)\n'


def is_pips(programs: str | Path) -> bool:
    return Path(programs).parent.parent.name == "nvidia" and sys.platform != "win32"


def repaired(nvcc: str, tree: Path) -> str:
    """pip's toolkit lacks lib64 and unversioned libraries, and moves with each isolated build. Gives an nvcc."""
    compiler = Path(nvcc)
    if not is_pips(compiler.parent):
        return nvcc
    root = compiler.parent.parent
    for folder in (".", "bin", "lib", "nvvm"):
        for path in (root / folder).glob("*"):
            if path not in (root / "bin", root / "lib", root / "lib64", root / "nvvm", compiler):
                _link(tree / folder / path.name, path)
    for name, library in _unversioned((root / "lib").glob("*")).items():
        _link(tree / "lib" / name, library)
    for lib64 in (tree / "lib64", tree / "nvvm" / "lib64"):  # link-time optimisation looks for libnvvm in the second
        _link(lib64, tree / "lib")
    return _copy(compiler, tree)


def finish(root: Path) -> list[str]:
    """Makes a toolkit of a folder with bin, nvvm, include and lib. Gives the files that it added."""
    links = {"lib64": "lib", f"{_own_target()}/include": "../../include", f"{_own_target()}/lib": "../../lib"}
    for name, place in links.items():
        _link(root / name, Path(place))
    profile = _PROFILE_TEXT + (_PROFILE_FOR_CCCL if (root / "include" / "cccl").is_dir() else "")
    write_if_changed(root / "bin" / PROFILE, profile)
    return [*links, f"bin/{PROFILE}"]


def with_wheels(programs: Path, headers: Path, libraries: Sequence[Path], wheels: Sequence[Path], tree: Path) -> str:
    """A toolkit that has the libraries of NVIDIA's wheels too. Its own files come first. Gives an nvcc."""
    for name in _PROGRAMS.split():
        if name != PROFILE and (programs / name).exists():
            _link(tree / "bin" / name, programs / name)
    for name in ("nvvm", "extras"):
        if (programs.parent / name).exists():
            _link(tree / name, programs.parent / name)
    included = _first_of_each_name([headers, *(wheel / "include" for wheel in wheels)])
    linked = _first_of_each_name([*libraries, *(wheel / "lib" for wheel in wheels)])
    for folder, paths in (("include", included), ("lib", _unversioned(linked.values()) | linked)):
        for name, path in paths.items():
            _link(tree / folder / name, path)
    finish(tree)
    return _copy(programs / "nvcc", tree)


def _first_of_each_name(folders: Sequence[Path]) -> dict[str, Path]:
    paths = (path for folder in reversed(folders) for path in folder.glob("*"))
    return {path.name: path for path in paths if path.name not in ("__init__.py", "__pycache__")}


def _unversioned(paths: Iterable[Path]) -> dict[str, Path]:
    """The names that -l looks for."""
    return {
        f"{path.name.partition('.so.')[0]}.so": path
        for path in sorted(paths)
        if ".so." in path.name and ".alt." not in path.name
    }


def _copy(compiler: Path, tree: Path) -> str:
    copy = tree / "bin" / compiler.name  # a link would lead nvcc back to its own folder
    if not copy.exists() or copy.stat().st_mtime_ns != compiler.stat().st_mtime_ns:
        os.replace(shutil.copy2(compiler, copy.with_name(f".nvcc-{os.getpid()}")), copy)
    return str(copy)


def without_nvcc(root: Path, tree: Path) -> None:
    """All of the toolkit at `root` but its compiler."""
    for path in root.iterdir():
        if path.name not in ("bin", "lib64") and (path.name != "include" or _has_cuda(path)):
            _link(tree / path.name, path)
    for name in _PROGRAMS.split():
        if (root / "bin" / name).exists():
            _link(tree / "bin" / name, root / "bin" / name)
    for name, inner in (("include", "include"), ("lib64", "lib")):  # conda keeps these under targets/
        options = [root / name, *root.glob(f"targets/{os.uname().machine}*/{inner}"), *root.glob(f"targets/*/{inner}")]
        if found := next(filter(_has_cuda, options), None):
            _link(tree / name, found)  # `cp -a lib64/*` must get the files themselves
            for library in found.iterdir() if name == "lib64" else ():  # `find` does not follow a link to a folder
                _link(tree / "libraries" / library.name, library)
            if not (root / "targets").exists():  # Meson looks nowhere else
                _link(tree / _own_target() / inner, found)


def _own_target() -> str:
    return f"targets/{os.uname().machine.replace('aarch64', 'sbsa')}-linux"


def _has_cuda(folder: Path) -> bool:
    return (folder / "cuda_runtime.h").exists() or (folder / "libcudart_static.a").exists()


def _link(link: Path, target: Path) -> None:
    with contextlib.suppress(OSError):
        if link.readlink() == target:
            return
    link.parent.mkdir(parents=True, exist_ok=True)
    if link.is_dir() and not link.is_symlink():
        shutil.rmtree(link)
    draft = link.with_name(f".link-{os.getpid()}")
    draft.symlink_to(target)
    os.replace(draft, link)
