"""A preloaded library that sends absolute paths of nvcc and its toolkit to the stand-in."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ...diagnostics import ArchselError
from ...host.folders import lasting
from ...process.children import run
from ...standin import setting

_SOURCE = Path(setting.__file__).with_name("preload.c")


def variables(root: Path, absent: Sequence[str]) -> dict[str, str]:
    """Compile the library if need be, and return the variables that turn it on."""
    library = str(_library())
    hidden = {setting.ABSENT_VARIABLE: f":{':'.join(absent)}:"} if absent else {}
    return hidden | {
        setting.ROOT_VARIABLE: str(root),
        "LD_PRELOAD": " ".join(filter(None, [os.environ.get("LD_PRELOAD"), library])),
        # For a program whose own default options hide the library's.
        "ASAN_OPTIONS": ":".join(filter(None, ["verify_asan_link_order=0", os.environ.get("ASAN_OPTIONS")])),
    }


def can_be_built() -> bool:
    try:
        return _library().exists()
    except (ArchselError, OSError):
        return False


def _library() -> Path:
    # Several systems may share one home folder.
    library = lasting("preload", _SOURCE.read_bytes(), os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION")) / "lib.so"
    if library.exists():
        return library
    compiler = shutil.which("gcc", path=os.defpath) or next(filter(shutil.which, ["gcc", "cc", "clang"]), "gcc")
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        outcome = run([compiler, "-O2", "-shared", "-fPIC", str(_SOURCE), "-o", f"{folder}/lib.so", "-ldl"])
        if outcome.failure:
            message = f"--intercept needs a C compiler, and {compiler} {outcome.failure}"
            raise ArchselError("host-compiler", message, outcome.output[:400] or "install gcc")
        os.replace(f"{folder}/lib.so", library)
    return library
