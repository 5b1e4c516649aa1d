"""Sets up a stand-in for nvcc, and the environment in which builds find it."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from ..cuda import coverage, pytorch
from ..cuda.targets import Arch, Target, Toolkit, machine_code, ptx
from ..diagnostics import ArchselError
from ..host.files import write_if_changed
from ..host.folders import cached
from ..plan.formats import FORMATS, spec_text, with_machine_code
from ..plan.plan import Plan, picks_of
from ..plan.retarget import Wanted
from ..probe import cub
from ..toolchain import compiler, layout
from . import setting
from .setting import Setting

# Importing the package itself would load all of the library, for every compile.
_PYTHON = """import sys
package = sys.modules["archsel"] = type(sys)("archsel")
package.__path__ = [sys.argv[1]]
from archsel.run.standin import main
main(sys.argv[2], sys.argv[3:])"""
_SCRIPT = """#!/bin/sh
# Written by `archsel run`. It gives each call of nvcc the targets in ../{file}.
[ -x {python} ] && [ -d {package} ] && exec {python} -I -S -c {code} {package} {setting} "$@"
echo "archsel is gone, so nvcc builds the project's own targets" >&2
exec {program} "$@"
"""


def behind(nvcc: str) -> str:
    """The real nvcc, where this is the stand-in of another run."""
    files = (Path(nvcc).parent.parent / name for name in (setting.FILE, setting.FILE_OF_PROTOCOL_1))
    other = next((Setting.load(str(file)) for file in files if file.is_file()), None)
    return (other and other.toolkit.nvcc) or nvcc


def install(plan: Plan, namespace: str | None) -> tuple[Setting, dict[str, str]]:
    """And the variables to set. A build may cache the stand-in's path, so it is kept, under a name for this plan."""
    assert plan.toolkit and plan.toolkit.nvcc
    nvcc, programs = plan.toolkit.nvcc, compiler.folders(plan.toolkit.nvcc).programs
    header = "" if namespace is None else _header(nvcc, cub.checked(namespace))
    try:
        program = layout.repaired(os.path.join(programs, "nvcc"), cached("toolkit", programs))
        is_wrapper = os.path.dirname(os.path.realpath(nvcc)) != programs
        toolkit = plan.toolkit._replace(nvcc=nvcc if is_wrapper else program)
        chosen = Setting(toolkit, program, Wanted.of(picks_of(plan)), header)
        package = str(Path(__file__).parent.parent)
        root = cached("run", chosen.text(), sys.executable, package)
        layout.without_nvcc(Path(program).parent.parent, root)
    except OSError as error:
        message = f"cannot set up the stand-in for nvcc: {error}"
        raise ArchselError("cannot-write", message, "point XDG_CACHE_HOME at a folder that you can write") from None
    words = {
        "python": sys.executable,
        "package": package,
        "code": _PYTHON,
        "setting": root / setting.FILE,
        "program": program,
    }
    script = _SCRIPT.format(file=setting.FILE, **{name: shlex.quote(str(word)) for name, word in words.items()})
    write_if_changed(root / setting.FILE, chosen.text())
    write_if_changed(root / "bin" / "nvcc", script, mode=0o755)
    found = _finding(root) | _lists(plan.targets, plan.toolkit)
    if layout.is_pips(programs):  # no linker or loader knows pip's folder
        found |= {name: _joined(os.environ.get(name), root / "lib") for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH")}
    return chosen, found


def _header(nvcc: str, namespace: str) -> str:
    wrapping = cub.header(cub.find(nvcc), namespace)
    # A project that wraps CUB itself knows best.
    condition = "defined(__CUDACC__) && !defined(CUB_WRAPPED_NAMESPACE) && !defined(THRUST_CUB_WRAPPED_NAMESPACE)"
    text = f"#if {condition}\n{wrapping}#endif\n"
    path = cached("cub", text) / "wrap.h"
    write_if_changed(path, text)
    return str(path)


def _finding(root: Path) -> dict[str, str]:
    """Every way that builds look for nvcc."""
    nvcc, file = str(root / "bin" / "nvcc"), str(root / setting.FILE)
    variables = dict.fromkeys(["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_BIN_PATH", "CUDAToolkit_ROOT"], str(root))
    naming = ["NVCC", "CUDACXX", "CUDA_NVCC_EXECUTABLE", *filter(os.environ.get, ["PYTORCH_NVCC"])]
    variables |= {name: _with_compiler(os.environ.get(name, ""), nvcc) for name in naming}
    return variables | {
        "PATH": _joined(root / "bin", os.environ.get("PATH", os.defpath)),
        # ccache sees the project's flags, which are the same for every plan.
        "CCACHE_EXTRAFILES": _joined(os.environ.get("CCACHE_EXTRAFILES"), file),
        setting.SETTING_VARIABLE: file,
    }


def _with_compiler(value: str, compiler: str) -> str:
    """Keeps the flags after the user's compiler, and a launcher before it, as in "ccache nvcc -O3"."""
    program, dash, flags = value.strip().partition(" -")
    launcher = [] if os.path.isfile(program) else program.split()[:-1]
    return " ".join([*launcher, compiler]) + dash + flags


def _lists(targets: Iterable[Target], toolkit: Toolkit) -> dict[str, str]:
    """For projects that skip whole kernels by these. Close is enough: the stand-in has the last word."""
    near = with_machine_code([_sayable(target, toolkit) for target in targets])
    return {"TORCH_CUDA_ARCH_LIST": spec_text(near), "CUDAARCHS": FORMATS["cmake"](dict.fromkeys(near, ()))[0]}


def _sayable(target: Target, toolkit: Toolkit) -> Target:
    known = sorted(arch for arch in toolkit.archs & pytorch.ACCEPTED if not arch.suffix)
    fitting = coverage.chosen(map(machine_code, known), target.arch.number)
    lower = max((arch for arch in known if arch < target.arch), default=Arch(target.arch.number))
    arch = target.arch if target.arch in pytorch.ACCEPTED else fitting.arch if fitting else lower
    return ptx(arch) if target.is_ptx else machine_code(arch)


def _joined(*paths: str | Path | None) -> str:
    return os.pathsep.join(map(str, filter(None, paths)))
