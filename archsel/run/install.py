"""Sets up the stand-ins for one run."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from .. import __version__
from ..diagnostics import ArchselError
from ..host.files import write_if_changed
from ..host.folders import cached
from ..plan.plan import picks_of
from ..plan.retarget import Wanted
from ..probe import cub
from ..selection.toolchain import Toolchain
from ..toolchain import layout
from . import hosts, intercept, scripts, setting, variables
from .request import Request
from .setting import Setting


def behind(nvcc: str) -> str:
    """The real nvcc, where this is the stand-in of another run."""
    file = Path(nvcc).parent.parent / setting.FILE
    other = Setting.load(str(file)) if file.is_file() else None
    return (other and other.toolkit.nvcc) or nvcc


def install(toolchain: Toolchain, request: Request) -> tuple[Setting, dict[str, str]]:
    """And the variables to set. A build may cache the stand-in's path, so it is kept, under a name for this plan."""
    plan, installed = toolchain.plan, toolchain.installed
    try:
        chosen = _setting(toolchain, request)
        lasting = chosen._replace(repairs=True, intercept=False, stamp="")  # a path that changed would rebuild all
        root = cached("run", lasting.text(), sys.executable, scripts.PACKAGE)
        layout.without_nvcc(Path(chosen.program).parent.parent, root)
    except OSError as error:
        message = f"cannot set up the stand-in for nvcc: {error}"
        raise ArchselError("cannot-write", message, "point XDG_CACHE_HOME at a folder that you can write") from None
    write_if_changed(root / setting.FILE, lasting.text())
    write_if_changed(root / "bin" / "nvcc", scripts.for_nvcc(root, chosen.program), mode=0o755)
    file = cached("setting", chosen.text()) / setting.FILE
    write_if_changed(file, chosen.text())
    found = variables.finding(root, file) | hosts.install(root, chosen.ccbin)
    found |= variables.lists(plan.targets, chosen.toolkit)
    if layout.is_pips(installed.folders.programs):  # no linker or loader knows these folders
        found |= variables.appended(root / "lib", "LIBRARY_PATH", "LD_LIBRARY_PATH")
    elif installed.is_managed:
        found |= variables.appended(root / "lib", "LIBRARY_PATH")
    if chosen.ccbin:  # torch would judge the default compiler, which nvcc does not get
        found["TORCH_DONT_CHECK_COMPILER_ABI"] = "1"
    if request.intercept:
        found |= intercept.variables(root)
    return chosen, found


def _setting(toolchain: Toolchain, request: Request) -> Setting:
    installed, namespace = toolchain.installed, request.cub_namespace
    nvcc, programs, program = installed.found.path, installed.folders.programs, installed.whole()
    is_wrapper = os.path.dirname(os.path.realpath(nvcc)) != programs
    top = Path(program).parent.parent
    # A wrapper leads to the toolkit itself, and not to the folder of links that has torch's libraries too.
    has_more = is_wrapper and installed.libraries != installed.own_libraries
    return Setting(
        installed.toolkit._replace(nvcc=nvcc if is_wrapper else program),
        program,
        Wanted.of(picks_of(toolchain.plan)),
        header="" if namespace is None else _header(nvcc, cub.checked(namespace)),
        ccbin=toolchain.ccbin,
        variables={"INCLUDES": f'"-I{top}/include"', "LIBRARIES": f'"-L{top}/lib"'} if has_more else {},
        repairs=not request.no_repair,
        intercept=request.intercept,
        stamp=cached("headers", __version__, *map(Path.read_bytes, sorted(Path(setting.HEADERS).rglob("*.h")))).name,
    )


def _header(nvcc: str, namespace: str) -> str:
    wrapping = cub.header(cub.find(nvcc), namespace)
    # A project that wraps CUB itself knows best.
    condition = "defined(__CUDACC__) && !defined(CUB_WRAPPED_NAMESPACE) && !defined(THRUST_CUB_WRAPPED_NAMESPACE)"
    text = f"#if {condition}\n{wrapping}#endif\n"
    path = cached("cub", text) / "wrap.h"
    write_if_changed(path, text)
    return str(path)
