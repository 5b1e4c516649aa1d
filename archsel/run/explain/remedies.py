"""Remedies that are the same command with a change. One removes only what a record or the command ties to it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from ...cuda import catalog
from ...cuda.targets import Toolkit, version_text
from ...diagnostics import Remedy, Way
from ...failures.eras import Era
from ...host.folders import data, standin_root
from ...plan import choice
from ...standin import setting
from ...standin.records import Record
from ...toolchain import store
from ..request import Request
from ..survey import cmake, hints
from ..survey.cmake import CMakeFolder
from ..survey.project import Survey

if TYPE_CHECKING:
    from ..build import Build

_JOB_VARIABLES = ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL")
_COUNT = r"(?:[0-9]+|\$\(nproc\))"
_START, _END = r"(?<![^\s\0])", r"(?![^\s\0])"  # of a word


def cmake_folders(build: Build) -> list[CMakeFolder]:
    """Those that the command names, or in which it called a compiler."""
    called_in = map(cmake.holding, dict.fromkeys(record.folder for record in build.records))
    found = [*build.survey.cmake_folders_now(), *filter(None, called_in)]
    return list({folder.path: folder for folder in found}.values())


def configuring_anew(
    folders: Sequence[CMakeFolder],
    request: Request,
    survey: Survey,
    sentence: str,
    first: Sequence[Sequence[str]] = (),
    forgets_the_list: bool = False,
) -> Remedy:
    """Make CMake forget its toolkit in these folders, and then run the request. The user's own options stay."""
    commands = list(first)
    for folder in folders:
        shown = survey.shown(folder.path) if folder.path != survey.folder else "."
        if folder.source and not folder.holds_a_failed_attempt:
            forgetting = [f"-U{name}" for name in _toolkits_entries(folder, forgets_the_list)]
            configure = ["cmake", *forgetting, "-S", folder.source, "-B", shown]
            commands += [["rm", "-rf", "--", f"{shown}/CMakeFiles"], request._replace(command=configure).words]
            continue
        commands.append(["rm", "-rf", "--", f"{shown}/{cmake.CACHE}", f"{shown}/CMakeFiles"])
        if folder.source and not survey.configures:
            commands.append(request._replace(command=["cmake", "-S", folder.source, "-B", shown]).words)
    return Remedy.of(sentence, *commands, request.words)


def anew(build: Build, request: Request, sentence: str, first: Sequence[Sequence[str]] = ()) -> Remedy:
    """Run this request in place of the build's. The next run sees to old objects by itself."""
    folders = [folder for folder in cmake_folders(build) if folder.nvcc or folder.holds_a_failed_attempt]
    return configuring_anew(folders, request, build.survey, sentence, first)


def intercepting(build: Build, sentence: str = "send it to the chosen toolkit") -> Remedy:
    return build.request._replace(intercept=True).remedy(sentence)


def with_another_toolkit(build: Build) -> list[Record]:
    """The calls that went through a stand-in which a build folder had cached, and which has another toolkit."""
    own = setting.of_tree(build.root)
    others = set()
    for root in {record.root for record in build.records}:
        cached = setting.of_tree(root)
        if own and cached and cached.toolkit.release != own.toolkit.release:
            others.add(root)
    return [record for record in build.records if record.root in others and record.is_nvcc]


def for_a_cached_toolkit(build: Build) -> Remedy | None:
    """None unless a build folder kept another toolkit than this run's."""
    if not (calls := with_another_toolkit(build)):
        return None
    if folder := cmake.holding(calls[0].folder):
        return configuring_anew([folder], build.request, build.survey, "its folder kept an earlier toolkit; start anew")
    return Remedy(f"the build in {calls[0].folder} kept an earlier run's toolkit, so configure it anew")


def with_toolkit(build: Build, request: Request, era: Era, sentence: str) -> Remedy:
    def and_the_source(toolkit: Toolkit) -> str:
        return "" if era.has(toolkit.release) else "lacks what the source uses"

    needs = build.goal.toolchain.needs._replace(version=None, source=and_the_source)
    if obstacle := choice.obstacle(needs):
        named = [flag for flag, value in (("--cuda", request.cuda), ("--nvcc", request.nvcc)) if value]
        dropping = f"; then leave out {' and '.join(named)}, which would overrule it" if named else ""
        return obstacle._replace(sentence=obstacle.sentence + dropping)
    fitting = choice.fetchable(needs)
    is_whole_major = all(era.has(release) for release in catalog.RELEASES if release[0] == fitting[0][0])
    version = str(fitting[0][0]) if is_whole_major else version_text(fitting[0])
    return anew(build, _fetching(build, request)._replace(cuda=version), sentence)


def with_torchs_major(build: Build, major: int) -> Remedy:
    return with_toolkit(build, build.request, Era((major, 0), (major, 99)), "use torch's CUDA")


def without_the_hint(build: Build) -> list[Remedy]:
    """The same command with the newest CUDA, if only a name in some file of the project's kept it from that."""
    needs = build.goal.toolchain.needs
    if needs.version or build.request.nvcc or not needs.hints.uses or choice.obstacle(needs):
        return []
    newest = max(choice.fetchable(needs))
    if newest[0] == build.goal.toolkit.release[0] or not (names := needs.hints.names_lacking_in(newest)):
        return []
    sentence = f"{build.goal.toolkit} was chosen for {names[0]}; if that is never built, try a newer one"
    return [anew(build, build.request.downloading()._replace(cuda=str(newest[0])), sentence)]


def with_libraries(build: Build, lacking: Collection[str]) -> Remedy:
    """A fetched toolkit gets those that the project may want next too: one round for each would be tiresome."""
    needs = build.goal.toolchain.needs
    names = {*lacking, *needs.libraries, *hints.libraries(build.survey)}
    request = _fetching(build, build.request)._replace(libraries=",".join(sorted(names)))
    return choice.obstacle(needs) or anew(build, request, "let archsel fetch a toolkit that has it")


def with_a_fetched_toolkit(build: Build) -> Remedy:
    version = version_text(build.goal.toolkit.release)
    libraries = ",".join(sorted(build.goal.toolchain.needs.libraries | hints.libraries(build.survey))) or "none"
    request = build.request._replace(nvcc=str(data() / store.TOOLKITS / version))
    install = ["archsel", "toolkit", "install", version, "--libraries", libraries]
    return anew(build, request, "fetch a whole toolkit, and use it", [install])


def with_one_job(build: Build) -> list[Way]:
    # The words are joined, since a number may be one of its own, and the command may be a line for a shell.
    line = "\0".join(build.request.command)
    line = re.sub(rf"{_START}(?:-j|--jobs|--parallel)(?:[= \0]?{_COUNT})?{_END}", "-j1", line)
    line = re.sub(rf"{_START}({'|'.join(_JOB_VARIABLES)})={_COUNT}(?![\w(])", r"\1=1", line)
    command = line.split("\0")
    # Within the command, so that a later remedy keeps them.
    if unset := [f"{name}=1" for name in _JOB_VARIABLES if f"{name}=1" not in command]:
        command = ["env", *unset, *command]
    if command == list(build.request.command):
        return ["one job alone needs more memory than is free, so add swap, or build on a larger machine"]
    return [build.request._replace(command=command).remedy("run fewer jobs at once")]


def _fetching(build: Build, request: Request) -> Request:
    """The request with --download; and with --intercept if the build would keep to this machine's toolkit."""
    includes = [word for record in build.records for word in record.argv if word.startswith("-I/")]
    names_a_toolkit = any(re.search(hints.TOOLKIT_PATH, word, re.VERBOSE) for word in includes)
    if names_a_toolkit and not build.intercepts:
        request = request._replace(intercept=True)
    return request.downloading()


def _toolkits_entries(folder: CMakeFolder, with_the_list: bool) -> list[str]:
    """Patterns for the entries of its cache that tie it to its toolkit, or to an earlier run's stand-ins."""
    top = os.path.dirname(os.path.dirname(folder.nvcc))
    patterns = ["CMAKE_CUDA_COMPILER*", "CUDAToolkit_*", "CUDA_*_LIBRARY"]
    for name, value in folder.cache.items():
        is_covered = re.fullmatch("CMAKE_CUDA_COMPILER.*|CUDAToolkit_.*|CUDA_.*_LIBRARY|FIND_PACKAGE_MESSAGE.*", name)
        is_toolkits = name.startswith("CUDA") and top.count("/") > 1 and value.startswith(top)
        if not is_covered and (is_toolkits or standin_root(value) or name.startswith("CUDA_TOOLKIT_")):
            patterns.append(name)
    if with_the_list or (standin_root(folder.nvcc) and "-real" in folder.cache.get(cmake.ARCHITECTURES, "")):
        patterns.append(cmake.ARCHITECTURES)
    return patterns
