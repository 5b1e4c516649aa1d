"""Folders of links that look like a whole toolkit. Each can be made again in place, also by two processes at once."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from pathlib import Path

# A toolkit may share its bin with a whole system, which must not move to the front of PATH.
_PROGRAMS = """crt nvcc.profile ptxas nvlink fatbinary cudafe++ bin2c __nvcc_device_query cuobjdump nvdisasm nvprune
    cu++filt"""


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
    for library in sorted((root / "lib").glob("*.so.*")):
        _link(tree / "lib" / f"{library.name.partition('.so.')[0]}.so", library)
    for lib64 in (tree / "lib64", tree / "nvvm" / "lib64"):  # link-time optimisation looks for libnvvm in the second
        _link(lib64, tree / "lib")
    copy = tree / "bin" / compiler.name  # a link would lead nvcc back to pip's folder
    if not copy.exists() or copy.stat().st_mtime_ns != compiler.stat().st_mtime_ns:
        os.replace(shutil.copy2(compiler, copy.with_name(f".nvcc-{os.getpid()}")), copy)
    return str(copy)


def without_nvcc(root: Path, tree: Path) -> None:
    """All of the toolkit at `root` but its compiler."""
    for path in root.iterdir():
        if path.name != "bin" and (path.name not in ("include", "lib64") or _has_cuda(path)):
            _link(tree / path.name, path)
    for name in _PROGRAMS.split():
        if (root / "bin" / name).exists():
            _link(tree / "bin" / name, root / "bin" / name)
    for name, inner in (("include", "include"), ("lib64", "lib")):  # conda keeps these under targets/
        options = [root / name, *root.glob(f"targets/{os.uname().machine}*/{inner}"), *root.glob(f"targets/*/{inner}")]
        if found := next(filter(_has_cuda, options), None):
            _link(tree / name, found)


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
