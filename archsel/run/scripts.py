"""The shell scripts that stand in for nvcc and for the host compilers."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path

from ..cuda.libraries import SHARED
from ..toolchain.trial import stamps
from . import setting

PACKAGE = str(Path(__file__).parent.parent)

# Importing the package itself would load all of the library, for every compile.
_PYTHON = """import sys
package = sys.modules["archsel"] = type(sys)("archsel")
package.__path__ = [sys.argv[1]]
from archsel.run.{module} import main
main(sys.argv[2], sys.argv[3:])"""
_NVCC = """#!/bin/sh
# Written by `archsel run`. It gives each call of nvcc the targets in ../{file}.
{is_there} && exec {python} "$@"
echo "archsel is gone, so nvcc builds the project's own targets" >&2
exec {real} "$@"
"""
# Python starts before the compiler only for a call that needs changing, and after it only for one that failed.
_HOST = """#!/bin/sh
# Written by `archsel run`. It repairs calls that fail. ccache knows the compiler by this: {stamp}
case :$PATH: in *:{folder}:*)  # the compiler may be a wrapper that looks for the next of its name
  PATH=:$PATH:; PATH=${{PATH%%:{folder}:*}}:${{PATH#*:{folder}:}}; PATH=${{PATH#:}}; PATH=${{PATH%:}};;
esac
[ -z "${inside}" ] && {is_there} || exec {real} "$@"
archsel_log=${{{logs}##*:}} archsel_has=
[ -w "$archsel_log" ] && echo >> "$archsel_log" || archsel_has=no-run
for archsel_word in "$PWD" "$@"; do
  case $archsel_word in
    -c|-S) archsel_has="$archsel_has compile";;
    -E|-M|-MM|-|/dev/*|/proc/*) archsel_has="$archsel_has stream";;
    {libraries}|-l|@*) archsel_has="$archsel_has cuda library";;
    -[IL]/*cuda*/include*|-[IL]/*cuda*/lib*|/*cuda*/include*) archsel_has="$archsel_has cuda toolkit";;
    -lcuda|-lnvidia-ml|*/torch/include*|*/archsel/*/include*) archsel_has="$archsel_has cuda";;
    conftest.*|*CMakeTmp*|*CMakeScratch*|*CompilerId*|*meson-private*) archsel_has="$archsel_has probe";;
  esac
done
case $archsel_has in
  *toolkit*|*stream*cuda*|*cuda*stream*|no-run*cuda*) exec {python} {real} "" "" "$@";;
  *stream*|no-run*) exec {real} "$@";;
  *compile*) ;;
  *library*) exec {python} {real} "" "" "$@";;
esac
case $archsel_has in *cuda*) ;; *probe*) exec {real} "$@";; esac
if [ -t 2 ] && [ "${{TERM:-dumb}}" != dumb ]; then
  {real} {colour} "$@" 2> "$archsel_log.$$"
else
  {real} "$@" 2> "$archsel_log.$$"
fi || exec {python} {real} $? "$archsel_log.$$" "$@"
[ ! -s "$archsel_log.$$" ] || cat "$archsel_log.$$" >&2
"""


def for_nvcc(root: Path, program: str) -> str:
    return _NVCC.format(file=setting.FILE, **_shared("standin", root, program))


def for_host(root: Path, compiler: str, folder: Path) -> str:
    """`folder` is the one that `run` adds to PATH."""
    name = os.path.basename(compiler)
    return _HOST.format(
        stamp=stamps([compiler])[0][1],
        folder=shlex.quote(str(folder)),
        inside=setting.INSIDE_VARIABLE,
        logs=setting.LOGS_VARIABLE,
        libraries="|".join(f"-l{library}*|*/lib{library}*" for library in SHARED),
        colour="-fdiagnostics-color" if name in ("cc", "c++") or any(map(name.count, ("gcc", "g++", "clang"))) else "",
        **_shared("hostcall", root, compiler),
    )


def _shared(module: str, root: Path, real: str) -> dict[str, str]:
    python = [sys.executable, "-I", "-S", "-c", _PYTHON.format(module=module), PACKAGE, str(root / setting.FILE)]
    is_there = f"[ -x {shlex.quote(sys.executable)} ] && [ -d {shlex.quote(PACKAGE)} ]"
    return {"python": shlex.join(python), "is_there": is_there, "real": shlex.quote(real)}
