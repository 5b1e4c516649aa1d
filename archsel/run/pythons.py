"""Causes that lie in a Python build's environment."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..diagnostics import ArchselError, Diagnostic, Remedy, failure
from ..host import gpus
from ..pyenv import python, torch
from ..pyenv.installer import installer, lacking_build_tools, refusal
from ..pyenv.python import Environment
from .command import environment_of, pythonic
from .ended import Ended

_NO_ISOLATION = "--no-build-isolation"
_BUILDING = r"\b(?:pip[0-9.]* (?:install|wheel)|uv (?:sync|build|add)|-m build)\b"
_IMPORTED_TOOLS = {"pkg_resources": "setuptools<81", "wheel": "wheel"}


def causes(ended: Ended) -> Iterator[Diagnostic]:
    """build-isolation, no-torch | the build cannot import torch or setuptools | the command that works"""
    words, (script, text) = pythonic(ended.request.command), _file(ended, "setup.py")
    if not words or not script or not (environment := _environment(words)):
        return
    imports = set(re.findall(r"(?m)^\s*(?:import|from) (\w+)", text))
    requires = re.search(r"(?ms)^requires\s*=\s*\[.*?\]\s*$", _file(ended, "pyproject.toml")[1])
    brings_torch = is_isolated(words) and bool(requires and "torch" in requires[0])
    has_torch = torch.in_environment(environment_of(words))
    if "torch" in imports and not brings_torch and not ended.calls:
        if not has_torch or not has_torch.cuda:
            lack = f"torch {has_torch.version} was built without CUDA" if has_torch else "it has no torch"
            message = f"{script} needs torch for CUDA in {environment.path}, and {lack}"
            yield failure("no-torch", message, "install a CUDA build of torch there first")
        elif is_isolated(words):
            message = f"{script} imports torch, which build isolation hides"
            yield failure("build-isolation", message, unisolated(ended, "build with the installed torch"))
    if not is_isolated(words) and (lacking := _lacking_tools(environment, words, imports)):
        message = f"without build isolation, {environment.path} needs {' and '.join(lacking)}"
        if first := _installing(environment, lacking):
            yield failure("build-isolation", message, Remedy.of("install it first", *first, ended.request.words))
        else:
            yield failure("build-isolation", message, f"install it first; {refusal(environment)}")
    if not ended.compiles:
        yield from asks_for_a_gpu(ended)


def guesses(ended: Ended) -> list[Remedy]:
    """For a package whose files archsel cannot see."""
    words = pythonic(ended.request.command)
    is_unseen = not ended.calls and not _file(ended, "setup.py")[0]
    if not (is_unseen and ended.toolchain.needs.torch and is_isolated(words)):
        return []
    return [unisolated(ended, "if it says that there is no module named torch, build with the installed one")]


def asks_for_a_gpu(ended: Ended) -> Iterator[Diagnostic]:
    """no-gpu | setup.py asks torch for a GPU, and none is visible | building where one is"""
    script, text = _file(ended, "setup.py")
    asks = re.search(r"torch\.cuda\.(is_available|get_device_\w+|current_device)\(", text)
    if asks and "FORCE_CUDA" not in text and not gpus.detect().gpus:
        message = f"{script} asks torch.cuda.{asks[1]}(), and no GPU is visible"
        yield failure("no-gpu", message, "build where a GPU is visible, or take that test out of the file")


def is_isolated(words: Sequence[str]) -> bool:
    is_off = any(word.startswith((_NO_ISOLATION, "--no-isolation")) or word == "-n" for word in words)
    is_off = is_off or any(map(os.environ.get, ("PIP_NO_BUILD_ISOLATION", "UV_NO_BUILD_ISOLATION")))
    return bool(re.search(_BUILDING, " ".join(words))) and not is_off


def unisolated(ended: Ended, sentence: str) -> Remedy:
    def with_flag(found: re.Match[str]) -> str:
        return found[0] + found["gap"] + ("--no-isolation" if found[0].startswith("-m") else _NO_ISOLATION)

    # The words are joined, since the command may be a line for a shell.
    building = r"(?:pip[0-9.]*|uv|-m)(?P<gap>[ \0])(?P<last>install|wheel|sync|build|add)\b"
    command = re.sub(building, with_flag, "\0".join(ended.request.command)).split("\0")
    words = pythonic(command)
    environment = _environment(words)
    lacking = _lacking_tools(environment, words, set()) if environment else []
    return Remedy.of(sentence, *_installing(environment, lacking), ended.request._replace(command=command).words)


def _lacking_tools(environment: Environment, words: Sequence[str], imports: set[str]) -> list[str]:
    makes_a_wheel = re.search(f"{_BUILDING}|bdist_wheel", " ".join(words))
    usual = [tool for tool in lacking_build_tools(environment) if makes_a_wheel or tool != "wheel"]
    imported = [tool for name, tool in _IMPORTED_TOOLS.items() if name in imports and not environment.has(name)]
    return list(dict.fromkeys([*usual, *imported]))


def _installing(environment: Environment | None, tools: Sequence[str]) -> list[list[str]]:
    found = installer(environment) if environment and tools else None
    return found.commands(*tools) if found else []


def _environment(words: Sequence[str]) -> Environment | None:
    try:
        return python.find(environment_of(words))
    except ArchselError:
        return None


def _file(ended: Ended, name: str) -> tuple[str, str]:
    """Its name as shown, and its text; both are empty if the command builds no folder that has one."""
    words = pythonic(ended.request.command)
    is_from_elsewhere = re.search(_BUILDING, " ".join(words)) and not any(
        os.path.isdir(word.partition("[")[0]) or word in ("sync", "build") for word in words[1:]
    )
    scripts = [os.path.dirname(os.path.abspath(word)) for word in words if word.endswith("setup.py")]
    paths = [] if is_from_elsewhere else [Path(folder, name) for folder in [*ended.named_folders, *scripts]]
    path = next(filter(os.path.isfile, paths), None)
    return (ended.shown(str(path)), path.read_text("utf-8", "replace")) if path else ("", "")
