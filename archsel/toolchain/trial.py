"""Whether an nvcc compiles a kernel here. Preprocessing is not enough: a new glibc, or mixed parts, fail only later."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..diagnostics import ArchselError
from ..failures.failure import Failure
from ..host.folders import cached
from ..process.children import Child
from ..spec.options import FLAG_VARIABLES
from .compiler import Folders, compile_error, folders

_TIMEOUT = 120.0
_SOURCE = "#include <cuda_fp16.h>\n__global__ void twice(float* x) { *x *= 2; }\n"
# Of a user's flags, those that choose the host compiler or its headers. The rest are for their own sources.
_HOST_FLAGS = r"""(?<!\S)--?(?: allow-unsupported-compiler
    | (?:ccbin|compiler-bindir|Xcompiler|compiler-options|isystem|[IDU]) [=\s]* (?:"[^"]*"|'[^']*'|\S)+ )"""
_VARIABLES = ("NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")


class Trial(NamedTuple):
    error: ArchselError | None = None
    blames_host: bool = False  # the host compiler or its glibc, and not the toolkit


def attempt(nvcc: str, folders: Folders, ccbin: str = "") -> Trial:
    """A success is remembered, until the toolkit, the compiler or the C library changes."""
    env = {name: " ".join(re.findall(_HOST_FLAGS, os.environ.get(name, ""), re.VERBOSE)) for name in FLAG_VARIABLES}
    if ccbin:
        env = dict.fromkeys(env, "")
    parts = [nvcc, folders.programs, f"{folders.programs}/../nvvm/bin", *folders.headers, "/usr/include"]
    compilers = [ccbin, shutil.which("gcc") or "", *re.findall(r"[^\s=]+", " ".join(env.values()))]
    key = [env, list(map(os.environ.get, _VARIABLES)), stamps([*parts, *compilers])]
    passed = cached("trial", key)
    if passed.exists():
        return Trial()
    trial = _compile(nvcc, ["-ccbin", ccbin] if ccbin else [], env)
    if not trial.error:
        with contextlib.suppress(OSError):
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.touch()
    return trial


def require(nvcc: str) -> None:
    """With all of the user's flags, as their own call would have them."""
    has_flags = any(map(os.environ.get, FLAG_VARIABLES))
    trial = _compile(nvcc, [], {}) if has_flags else attempt(nvcc, folders(nvcc))
    if trial.error:
        raise trial.error


def stamps(paths: Sequence[str]) -> list[tuple[str, int]]:
    return [(os.path.realpath(path), os.stat(path).st_mtime_ns) for path in paths if os.path.exists(path)]


def _compile(nvcc: str, flags: Sequence[str], env: dict[str, str]) -> Trial:
    with tempfile.TemporaryDirectory(prefix="archsel-") as folder:
        source = Path(folder, "kernel.cu")
        source.write_text(_SOURCE)
        command = [nvcc, *flags, "-cubin", str(source), "-o", str(source.with_suffix(".cubin"))]
        with Child(command, env | {"TMPDIR": folder}) as child:
            outcome = child.finish(_TIMEOUT)
    if not outcome.failure:
        return Trial()
    from ..failures.causes import blames_host_compiler

    return Trial(compile_error(outcome, command), blames_host_compiler(Failure(outcome.output, flags, None, env)))
