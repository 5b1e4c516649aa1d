"""What a user's build command tells of the torch that it would build for."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence

from ..process.children import is_program
from ..pyenv import torch

_PYTHON, _PIP = r"(python|pypy)[0-9.]*t?", r"pip[0-9.]*"
_NATIVE_BUILDS = ("cmake", "make", "gmake", "ninja", "meson", "nvcc")
_SHELLS = ("sh", "bash", "dash", "zsh")
PROJECT_FILES = ("setup.py", "pyproject.toml")


def simple_commands(command: Sequence[str]) -> list[list[str]]:
    """The command; or each one in a line that it gives to a shell. Each starts with its program."""
    words = _unprefixed(command)
    is_shell = words and os.path.basename(words[0]) in _SHELLS
    if not is_shell or not (line := _after(r"-[a-z]*c", words)):
        return [words] if words else []
    parts = (re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", part) for part in re.split(r"[;&|()\n]+", line))
    unquoted = ([re.sub("[\"']", "", word) for word in part] for part in parts)
    return list(filter(None, map(_unprefixed, unquoted)))


def pythonic(command: Sequence[str]) -> list[str]:
    """The first of its simple commands that is a Python, pip or uv; else nothing."""
    commands = simple_commands(command)
    return next((words for words in commands if re.fullmatch(f"{_PYTHON}|{_PIP}|uv", os.path.basename(words[0]))), [])


def torch_for(command: Sequence[str]) -> torch.Torch | None:
    """The CUDA build of torch that counts for this command, if one does."""
    names = [os.path.basename(words[0]) for words in simple_commands(command)]
    if words := pythonic(command):
        found = torch.in_environment(environment_of(words))
    elif not any(name in _NATIVE_BUILDS for name in names) and any(map(os.path.isfile, PROJECT_FILES)):
        found = torch.in_environment(None)
    else:
        return None
    return found if found and found.cuda else None


def environment_of(words: Sequence[str]) -> str | None:
    """A Python or its prefix, for a pythonic command; None is the active one."""
    name, path = os.path.basename(words[0]), shutil.which(words[0])
    if name == "uv":
        is_active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        named = _after("--python|-p", words) or os.environ.get("UV_PYTHON", "")
        if _is_there(named):
            return named
        return ".venv" if os.path.isdir(".venv") and not is_active else None
    if not path or re.fullmatch(_PYTHON, name):
        return path
    if _is_there(named := _after("--python", words)):
        return named
    with open(path, "rb") as script:
        interpreter = os.fsdecode(script.readline(4096)).removeprefix("#!").strip()
    options = [interpreter, *(os.path.join(os.path.dirname(path), python) for python in ("python", "python3"))]
    pythons = (option for option in options if re.fullmatch(_PYTHON, os.path.basename(option)))
    return next(filter(is_program, pythons), None)


def _is_there(name: str) -> bool:
    """uv also takes a version."""
    return bool(name) and (os.path.exists(name) or bool(shutil.which(name)))


def _after(flag: str, words: Sequence[str]) -> str:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if match := re.fullmatch(f"(?:{flag})(?:=(.*))?", word):
            return match[1] or following
    return ""


def _unprefixed(words: Sequence[str]) -> list[str]:
    rest = list(words)
    while rest and re.fullmatch(
        r"(\S*/)?(env|time|nice|nohup|exec|timeout)|\w+=.*|-.*|[0-9]+[smh]?", rest[0], re.DOTALL
    ):
        rest.pop(0)
    return rest
