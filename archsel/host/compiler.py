"""The host compiler behind an nvcc, and why a compilation failed."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from ..diagnostics import ArchselError
from .process import Outcome, run

COMPILE_TIMEOUT = 1800.0
BUILD_TIMEOUT = 12 * 3600.0  # a user's own source can take hours


class Folders(NamedTuple):
    headers: list[str]
    libraries: list[str]


def _dry_run(nvcc: str, flags: Sequence[str] = ()) -> Outcome:
    """nvcc's own path tells nothing of the toolkit: it may be a wrapper."""
    outcome = run([nvcc, *flags, "--dryrun", "-E", "-x", "cu", os.devnull])
    if outcome.failure:
        raise compile_error(outcome)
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
    return Folders(_after("-I", words) + _after("-isystem", words), list(filter(os.path.isdir, libraries)))


def _after(flag: str, words: Sequence[str]) -> list[str]:
    pairs = zip(words, [*words[1:], ""], strict=False)
    return [os.path.normpath(word[len(flag) :] or following) for word, following in pairs if word.startswith(flag)]


def preprocessor_command(nvcc: str, flags: Sequence[str] = ()) -> list[str]:
    outcome = _dry_run(nvcc, flags)
    for line in outcome.output.splitlines():
        if line.startswith("#$ ") and "__CUDACC__" in line:
            return shlex.split(line[3:])
    raise compile_error(outcome._replace(failure="printed no commands"))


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
    return [folder for folder in [*_after("-I", command), *listed("CPATH")] if folder not in system] + system


def describe(compiler: str) -> str:
    lines = run([compiler, "--version"]).output.splitlines()  # cl.exe refuses the flag, but prints its banner first
    return lines[0].strip() if lines else compiler


def check_accepted(nvcc: str) -> None:
    """The limits are conditions in a header, so the way to know is to preprocess an empty file."""
    outcome = run([nvcc, "-M", "-x", "cu", os.devnull])
    if outcome.failure:
        raise compile_error(outcome)


def compile_error(outcome: Outcome) -> ArchselError:
    said = outcome.output
    if refusal := re.search(
        r"unsupported (GNU|clang|Microsoft Visual Studio) version!.*?(?= \.| The nvcc|$)", said, re.M
    ):
        help = "set NVCC_CCBIN to a compiler in that range (nvcc ignores CC and CXX), or use a newer toolkit"
        return ArchselError("host-compiler", f"nvcc refuses the host compiler: {refusal[0]}", help)
    if re.search("Failed to preprocess host compiler|Cannot find compiler", said):
        help = "install g++ (on Windows, use a Visual Studio prompt), or set NVCC_CCBIN to a C++ compiler"
        return ArchselError("host-compiler", f"nvcc has no working host compiler; it {outcome.complaint}", help)
    parts = r"Unsupported \.version.*|(?:nv/target|cuda_runtime\.h|crt/host_config\.h): No such file"
    parts += "|CUDA compiler and CUDA toolkit headers are incompatible"
    if mismatch := re.search(parts, said[:100_000]):
        help = 'install the parts together: pip install "cuda-toolkit[nvcc,cccl]==X.Y.*"'
        return ArchselError("mixed-toolkit", f"the toolkit's components are mismatched or missing: {mismatch[0]}", help)
    lines = [line for line in said.splitlines() if re.search("error|fatal", line)] or said.splitlines()
    return ArchselError("compile-failed", f"nvcc {outcome.failure}", "\n".join(line[:300] for line in lines[:5]))
