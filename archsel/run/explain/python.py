"""Causes that lie in a Python build: in the exception that ended its script, or in its environment."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ...cuda.targets import version_text
from ...diagnostics import Diagnostic, Place, Remedy, Way, failure
from ...pyenv import python, torch
from ...pyenv.installer import installer, lacking_build_tools, refusal
from ...pyenv.python import Environment
from ...text import listed
from ..build import Build
from ..events import ScriptFailure
from ..survey import installs
from ..survey.command import Step
from . import remedies

_NO_ISOLATION = "--no-build-isolation"
_BUILDING = ("install", "wheel", "sync", "build", "add")
_PACKAGE_OF = {"pkg_resources": "setuptools<81", "distutils": "setuptools", "yaml": "pyyaml", "cv2": "opencv-python"}
_GONE_FROM_TORCH = {
    "torch.utils.ffi": "port the extension to torch.utils.cpp_extension, or look for a fork that has",
    "torch._six": "import those names from Python's own modules",
    "torch.legacy": "port that code to torch.nn",
}
# The last is for a property that the hook does not make up.
_NEEDS_A_GPU = "no NVIDIA driver|No CUDA GPUs|system is too old|nvidia-smi|SimpleNamespace' object has no"


def toolkit_unfit_for_torch(build: Build) -> Iterator[Diagnostic]:
    """For a script that stopped before any compile, as torch's own check does."""
    imported, toolkit = build.torch, build.goal.toolkit
    if not build.events.failure or build.events.failure.module or not imported or not imported.release:
        return
    if build.toolkit_refusal:
        yield build.toolkit_refusal
    elif not imported.matches(toolkit):
        message = f"torch {imported.version} was built with CUDA {imported.cuda}, and the build got {toolkit}"
        yield failure("torch-mismatch", message, remedies.with_torchs_major(build, imported.release[0]))


def torch_without_cuda(build: Build) -> Iterator[Diagnostic]:
    ended, help = build.events.failure, "install a CUDA build of torch first"
    if ended and ended.module == "torch":
        environment = _environment(build.survey.python_step)
        own = torch.among(environment.sites) if environment else None
        if own and ended.is_isolated:
            message = f"{_script(ended, build)} imports torch, which its installer hides from it"
            yield _at(failure("build-isolation", message, with_the_installed_torch(build)), ended, build)
        else:
            message = f"{_script(ended, build)} imports torch, which is neither installed nor required for the build"
            yield _at(failure("no-torch", message, help), ended, build)
    elif ended and build.torch and not build.torch.cuda and "cuda" in ended.message.lower():
        message = f"{_script(ended, build)} needs CUDA, and torch {build.torch.version} was built without it"
        yield _at(failure("no-torch", message, help), ended, build)


def gone_from_torch(build: Build) -> Iterator[Diagnostic]:
    """Some releases keep torch.utils.ffi as a module that only raises."""
    if not (ended := build.events.failure):
        return
    module = "torch.utils.ffi" if ended.message.startswith("torch.utils.ffi is deprecated") else ended.module
    if help := _GONE_FROM_TORCH.get(module):
        message = f"{_script(ended, build)} imports {module}, which torch has removed"
        yield _at(failure("removed-api", message, help), ended, build)


def missing_module(build: Build) -> Iterator[Diagnostic]:
    if not (ended := build.events.failure) or not ended.module:
        return
    module = ended.module.partition(".")[0]
    if module == "torch":  # a part that it no longer has, which no package supplies
        return
    package = _PACKAGE_OF.get(module, module)
    message = f"the build imports {ended.module}, which its Python does not have"
    environment = _environment(build.survey.python_step)
    has_it = environment and environment.has(module)
    ways: list[Way] = [f"install the package that has it, which may be {package}"]
    if ended.is_isolated and (has_it or module in _PACKAGE_OF):
        ways = [*with_the_installed_torch(build, "build without isolation", [] if has_it else [package])] or ways
    elif module in (*_PACKAGE_OF, "setuptools", "wheel") and (first := _installing(environment, [package])):
        ways = [Remedy.of("install it first", *first, build.request.words)]
    yield _at(failure("missing-dependency", message, ways), ended, build)


def unmet_requirements(build: Build) -> Iterator[Diagnostic]:
    if unmet := build.events.unmet_requirements:
        message = f"pip could not install {listed(unmet)} for an isolated build"
        without = with_the_installed_torch(build, "if no index can be reached, build with what is installed")
        yield failure("build-isolation", message, ["pip's own output above says why", *without])


def needs_a_gpu(build: Build) -> Iterator[Diagnostic]:
    ended = build.events.failure
    if ended and re.search(_NEEDS_A_GPU, ended.message) and not build.goal.toolchain.planner.detection.gpus:
        message = f"{_script(ended, build)} needs a real GPU while it builds, and none is visible"
        truthful = build.request._replace(command=["env", "ARCHSEL_REAL_GPUS=1", *build.request.command])
        ways: list[Way] = ["build where a GPU is visible"]
        if "ARCHSEL_REAL_GPUS=1" not in build.request.command:
            ways.append(truthful.remedy("archsel told it that there is one; if it can do without, tell it the truth"))
        yield _at(failure("no-gpu", message, ways), ended, build)


def lacking_tools(build: Build) -> Iterator[Diagnostic]:
    step = build.survey.python_step
    if not step or build.records or build.events.failure or _is_isolated(step):
        return
    is_packaging = installs.verb(step) in _BUILDING or "bdist_wheel" in step.arguments
    environment = _environment(step) if is_packaging and build.survey.has_a_setup_script else None
    if environment and (lacking := lacking_build_tools(environment)):
        message = f"without build isolation, {environment.path} needs {' and '.join(lacking)}"
        if first := _installing(environment, lacking):
            yield failure("build-isolation", message, Remedy.of("install it first", *first, build.request.words))
        else:
            yield failure("build-isolation", message, f"install it first; {refusal(environment)}")


def unknown_exception(build: Build) -> Iterator[Diagnostic]:
    if ended := build.events.failure:
        said = ended.message.strip().partition("\n")[0][:300]
        message = f"{_script(ended, build)} ended with an exception, and archsel knows no cause: {ended.kind}: {said}"
        yield _at(failure("unknown-cause", message.rstrip(": ")), ended, build)


def with_torchs_own_cuda(build: Build) -> list[Remedy]:
    """The same command with the very CUDA of its torch, if it got an older one."""
    release = build.torch.release if build.torch else None
    if not release or release[0] != build.goal.toolkit.release[0] or release <= build.goal.toolkit.release:
        return []
    request = build.request.downloading()._replace(cuda=version_text(release))
    return [remedies.anew(build, request, f"the source may need torch's own CUDA, {version_text(release)}")]


def with_the_installed_torch(
    build: Build, sentence: str = "build with the installed torch", tools: Sequence[str] = ()
) -> list[Remedy]:
    """The same command without build isolation, once it has these tools; nothing if it has no isolation."""
    step = build.survey.python_step
    if not step or not _is_isolated(step):
        return []

    def with_flag(found: re.Match[str]) -> str:
        return found[0] + found["gap"] + ("--no-isolation" if found[0].startswith("-m") else _NO_ISOLATION)

    # The words are joined, since the command may be a line for a shell.
    building = rf"(?:pip[0-9.]*|uv|-m)(?P<gap>[ \0])(?:-\w+[ \0])*(?:{'|'.join(_BUILDING)})\b"
    command = re.sub(building, with_flag, "\0".join(build.request.command)).split("\0")
    environment = _environment(step)
    lacking = [*tools, *(lacking_build_tools(environment) if environment else ())]
    return [Remedy.of(sentence, *_installing(environment, lacking), build.request._replace(command=command).words)]


def _is_isolated(step: Step) -> bool:
    flags = (_NO_ISOLATION, "--no-isolation", *(["-n"] if installs.verb(step) == "build" else []))
    variables = installs.variables_of(step)
    is_off = variables.get("PIP_NO_BUILD_ISOLATION", "").lower() in ("0", "false", "no", "off")  # pip inverts it
    is_off = is_off or bool(variables.get("UV_NO_BUILD_ISOLATION")) or any(word in flags for word in step.arguments)
    return installs.verb(step) in _BUILDING and not is_off


def _script(ended: ScriptFailure, build: Build) -> str:
    return build.survey.shown(ended.file) or "the build"


def _at(cause: Diagnostic, ended: ScriptFailure, build: Build) -> Diagnostic:
    return cause.at(Place(build.survey.shown(ended.file), ended.line)) if ended.file else cause


def _installing(environment: Environment | None, tools: Sequence[str]) -> list[list[str]]:
    found = installer(environment) if environment and tools else None
    return found.commands(*tools) if found else []


def _environment(step: Step | None) -> Environment | None:
    return python.find_if_there(installs.environment_name(step) if step else None)
