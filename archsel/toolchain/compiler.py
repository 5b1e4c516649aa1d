"""What lies behind an nvcc: its folders, and the host compiler."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from ..diagnostics import ArchselError
from ..failures.failure import Failure
from ..process.children import Outcome, run
from .nvcc import release_in

COMPILE_TIMEOUT = 1800.0
BUILD_TIMEOUT = 12 * 3600.0  # a user's own source can take hours


class Folders(NamedTuple):
    headers: list[str]
    libraries: list[str]
    programs: str  # where the real nvcc is


def compile_error(outcome: Outcome, command: Sequence[str]) -> ArchselError:
    from ..failures.causes import known_cause

    release = release_in(run([command[0], "--version"]).output)
    if cause := known_cause(Failure(outcome.output[:200_000], command[1:], release, os.environ)):
        return cause
    lines = outcome.output.splitlines()
    errors = [line for line in lines if re.search("error|fatal", line)] or lines
    return ArchselError("compile-failed", f"nvcc {outcome.failure}", "\n".join(line[:300] for line in errors[:5]))


def _dry_run(nvcc: str, flags: Sequence[str] = ()) -> Outcome:
    """nvcc's own path tells nothing of the toolkit: it may be a wrapper."""
    outcome = run([nvcc, *flags, "--dryrun", "-E", "-x", "cu", os.devnull])
    if outcome.failure:
        raise compile_error(outcome, [nvcc, *flags])
    return outcome._replace(output=outcome.output.replace("\\", "/")) if os.name == "nt" else outcome


def folders(nvcc: str) -> Folders:
    """The toolkit's own folders, for the host compiler and the linker."""
    settings = dict(re.findall(r"^#\$ (\w+)=(.*)", _dry_run(nvcc).output, re.M))
    words = shlex.split(" ".join(settings.get(name, "") for name in ("INCLUDES", "SYSTEM_INCLUDES", "LIBRARIES")))
    # pip's 13.0 and 13.1 name a lib64 that they do not have.
    libraries = [
        *_after("-L", words),
        *(os.path.join(settings.get("TOP", "").strip(), lib) for lib in ("lib", "lib/x64")),
    ]
    programs = os.path.realpath(settings.get("_HERE_", "").strip() or os.path.dirname(nvcc))
    return Folders(_after("-I", words) + _after("-isystem", words), list(filter(os.path.isdir, libraries)), programs)


def _after(flag: str, words: Sequence[str]) -> list[str]:
    pairs = zip(words, [*words[1:], ""], strict=False)
    values = (word[len(flag) :] or following for word, following in pairs if word.startswith(flag))
    return [os.path.normpath(value) for value in values]


def preprocessor_command(nvcc: str, flags: Sequence[str] = ()) -> list[str]:
    outcome = _dry_run(nvcc, flags)
    for line in outcome.output.splitlines():
        if line.startswith("#$ ") and "__CUDACC__" in line:
            return shlex.split(line[3:])
    raise compile_error(outcome._replace(failure="printed no commands"), [nvcc, *flags])


def include_folders(command: Sequence[str]) -> list[str]:
    """In the order that the compiler searches them."""

    def listed(variable: str) -> list[str]:
        return [folder for folder in os.environ.get(variable, "").split(os.pathsep) if folder]

    system = [
        *_after("-isystem", command),
        *listed("CPLUS_INCLUDE_PATH"),
        *listed("INCLUDE"),
        "/usr/local/include",
        "/usr/include",
    ]
    # -I does not move a system folder forward.
    named = [*_after("-I", command), *listed("CPATH")]
    return [folder for folder in named if folder not in system] + system


def describe(compiler: str) -> str:
    lines = run([compiler, "--version"]).output.splitlines()  # cl.exe refuses the flag, but prints its banner first
    return lines[0].strip() if lines else compiler
