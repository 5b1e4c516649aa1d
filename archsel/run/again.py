"""Remedies that are the same command with a change. Each also clears what the failed build would carry over."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence

from ..cuda import catalog
from ..cuda.libraries import LIBRARIES
from ..cuda.targets import Toolkit, version_text
from ..diagnostics import Remedy
from ..failures.eras import Era
from ..host.folders import data
from ..plan import choice
from ..toolchain import store
from . import files
from .command import pythonic, simple_commands
from .ended import Ended
from .request import Request


def anew(ended: Ended, request: Request, sentence: str, first: Sequence[Sequence[str]] = ()) -> Remedy:
    """CMake keeps the compiler that it first found, and Make keeps objects."""
    caches = [ended.shown(path) for path in files.of_build(ended) if os.path.basename(path) == "CMakeCache.txt"]
    programs = [os.path.basename(words[0]) for words in simple_commands(request.command)]
    if caches and not configures(request.command):
        options = " ".join(request._replace(command=()).words[1:])
        return Remedy(f"{sentence}: remove {caches[0]}, then configure and build under `archsel {options}`")
    if caches:
        first = [*first, ["rm", "-rf", "--", caches[0], os.path.join(os.path.dirname(caches[0]), "CMakeFiles")]]
    elif any(not record.status for record in ended.compiles) and not pythonic(request.command):
        if os.path.basename(request.command[0]) == "make" and "-B" not in request.command:
            request = request._replace(command=[request.command[0], "-B", *request.command[1:]])
        elif "make" in programs:
            sentence = f"clean the build, and {sentence}"
    return Remedy.of(sentence, *first, request.words)


def configures(command: Sequence[str]) -> bool:
    """Whether it may run CMake's first step."""
    return not all(
        os.path.basename(words[0]) in ("make", "gmake", "ninja", "cd") or "--build" in words
        for words in simple_commands(command)
    )


def _fetching(ended: Ended, request: Request) -> Request:
    return request.downloading()._replace(intercept=request.intercept or files.names_a_toolkit(ended))


def with_toolkit(ended: Ended, request: Request, era: Era, sentence: str) -> Remedy:
    needs = ended.toolchain.needs._replace(version=None)

    def and_the_source(toolkit: Toolkit) -> str:
        return "" if era.has(toolkit.release) else "lacks what the source uses"

    needs = needs._replace(source=and_the_source)
    if obstacle := choice.obstacle(needs):
        return obstacle
    fitting = choice.fetchable(needs)
    is_whole_major = all(era.has(release) for release in catalog.RELEASES if release[0] == fitting[0][0])
    version = str(fitting[0][0]) if is_whole_major else version_text(fitting[0])
    return anew(ended, _fetching(ended, request)._replace(cuda=version), sentence)


def with_libraries(ended: Ended, lacking: Collection[str]) -> Remedy:
    """A fetched toolkit gets those that the project may want next too: one round for each would be tiresome."""
    needs = ended.toolchain.needs
    names = {*lacking, *needs.libraries, *project_libraries(ended)}
    request = _fetching(ended, ended.request)._replace(libraries=",".join(sorted(names)))
    return choice.obstacle(needs) or anew(ended, request, "let archsel fetch a toolkit that has it")


def project_libraries(ended: Ended) -> set[str]:
    """Those that its build files link."""
    text = "\n".join(line for _, line in files.build_lines(ended))
    return {name for name in LIBRARIES if re.search(rf"(?:-l|CUDA::|CUDA_|[\"' ]){name}", text, re.IGNORECASE)}


def with_a_fetched_toolkit(ended: Ended) -> Remedy:
    version = version_text(ended.toolkit.release)
    libraries = ",".join(sorted(ended.toolchain.needs.libraries | project_libraries(ended))) or "none"
    request = ended.request._replace(nvcc=str(data() / store.TOOLKITS / version))
    install = ["archsel", "toolkit", "install", version, "--libraries", libraries]
    return anew(ended, request, "fetch a whole toolkit, and use it", [install])


def with_one_job(ended: Ended) -> Remedy:
    # The words are joined, since the number may be one of its own.
    jobs = r"(?<![^\s\0])(?:-j|--jobs|--parallel)(?:[= \0]?(?:[0-9]+|\$\(nproc\)))?(?![^\s\0])"
    command = re.sub(jobs, "-j1", "\0".join(ended.request.command)).split("\0")
    # Within the command, so that a later remedy keeps them.
    request = ended.request._replace(command=["env", "MAX_JOBS=1", "CMAKE_BUILD_PARALLEL_LEVEL=1", *command])
    return request.remedy("run fewer jobs at once")
