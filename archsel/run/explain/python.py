"""Causes that lie in a Python build's environment."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from ...diagnostics import ArchselError, Diagnostic, Remedy, failure
from ...pyenv import python, torch
from ...pyenv.installer import installer, lacking_build_tools, refusal
from ...pyenv.python import Environment
from ...standin.files import read_text
from ..build import Build
from ..survey import installs
from ..survey.command import Step

_NO_ISOLATION = "--no-build-isolation"
_BUILDING = ("install", "wheel", "sync", "build", "add")
_IMPORTED_TOOLS = {"pkg_resources": "setuptools<81", "wheel": "wheel"}


def hidden_torch(build: Build) -> Iterator[Diagnostic]:
    step, (script, text) = build.survey.python_step, _file(build, "setup.py")
    if not step or build.records or "torch" not in _imports(text) or not (environment := _environment(step)):
        return
    requires = re.search(r"(?ms)^requires\s*=\s*\[.*?\]\s*$", _file(build, "pyproject.toml")[1])
    if _is_isolated(step) and requires and "torch" in requires[0]:
        return
    own = torch.among(environment.sites)
    if not own or not own.cuda:
        lack = f"torch {own.version} was built without CUDA" if own else "it has no torch"
        message = f"{script} needs torch for CUDA in {environment.path}, and {lack}"
        yield failure("no-torch", message, "install a CUDA build of torch there first")
    elif _is_isolated(step):
        message = f"{script} imports torch, which build isolation hides"
        yield failure("build-isolation", message, with_the_installed_torch(build))


def lacking_tools(build: Build) -> Iterator[Diagnostic]:
    step, (script, text) = build.survey.python_step, _file(build, "setup.py")
    if not step or not script or _is_isolated(step) or not (environment := _environment(step)):
        return
    if lacking := _lacking_tools(environment, step, _imports(text)):
        message = f"without build isolation, {environment.path} needs {' and '.join(lacking)}"
        if first := _installing(environment, lacking):
            yield failure("build-isolation", message, Remedy.of("install it first", *first, build.request.words))
        else:
            yield failure("build-isolation", message, f"install it first; {refusal(environment)}")


def asks_for_a_gpu(build: Build) -> Iterator[Diagnostic]:
    script, text = _file(build, "setup.py")
    asks = re.search(r"torch\.cuda\.(is_available|get_device_\w+|current_device)\(", text)
    if asks and "FORCE_CUDA" not in text and not build.compiles and not build.goal.toolchain.planner.detection.gpus:
        message = f"{script} asks torch.cuda.{asks[1]}(), and no GPU is visible"
        yield failure("no-gpu", message, "build where a GPU is visible, or take that test out of the file")


def guesses(build: Build) -> list[Remedy]:
    """For a package whose files archsel cannot see."""
    if build.records or _file(build, "setup.py")[0] or not build.survey.torch:
        return []
    return with_the_installed_torch(
        build, "if it says that there is no module named torch, build with the installed one"
    )


def with_the_installed_torch(build: Build, sentence: str = "build with the installed torch") -> list[Remedy]:
    """The same command without build isolation; nothing if it has none."""
    step = build.survey.python_step
    if not step or not _is_isolated(step):
        return []

    def with_flag(found: re.Match[str]) -> str:
        return found[0] + found["gap"] + ("--no-isolation" if found[0].startswith("-m") else _NO_ISOLATION)

    # The words are joined, since the command may be a line for a shell.
    building = rf"(?:pip[0-9.]*|uv|-m)(?P<gap>[ \0])(?:{'|'.join(_BUILDING)})\b"
    command = re.sub(building, with_flag, "\0".join(build.request.command)).split("\0")
    environment = _environment(step)
    lacking = _lacking_tools(environment, step, set()) if environment else []
    return [Remedy.of(sentence, *_installing(environment, lacking), build.request._replace(command=command).words)]


def _is_isolated(step: Step) -> bool:
    is_off = any(word.startswith((_NO_ISOLATION, "--no-isolation")) or word == "-n" for word in step.arguments)
    is_off = is_off or any(map(os.environ.get, ("PIP_NO_BUILD_ISOLATION", "UV_NO_BUILD_ISOLATION")))
    return installs.verb(step) in _BUILDING and not is_off


def _imports(text: str) -> set[str]:
    return set(re.findall(r"(?m)^\s*(?:import|from) (\w+)", text))


def _lacking_tools(environment: Environment, step: Step, imports: set[str]) -> list[str]:
    makes_a_wheel = installs.verb(step) in _BUILDING or "bdist_wheel" in step.arguments
    usual = [tool for tool in lacking_build_tools(environment) if makes_a_wheel or tool != "wheel"]
    imported = [tool for name, tool in _IMPORTED_TOOLS.items() if name in imports and not environment.has(name)]
    return list(dict.fromkeys([*usual, *imported]))


def _installing(environment: Environment | None, tools: Sequence[str]) -> list[list[str]]:
    found = installer(environment) if environment and tools else None
    return found.commands(*tools) if found else []


def _environment(step: Step) -> Environment | None:
    try:
        return python.find(installs.environment_name(step))
    except ArchselError:
        return None


def _file(build: Build, name: str) -> tuple[str, str]:
    """Its name as shown, and its text; both are empty if the command builds no folder that has one."""
    for folder in reversed(build.survey.built_folders):  # a named one comes after the current one
        if os.path.isfile(path := os.path.join(folder, name)):
            return build.survey.shown(path), read_text(path)
    return "", ""
