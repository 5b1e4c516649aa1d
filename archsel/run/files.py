"""The files of a build, without those of the projects beside it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from ..diagnostics import Place
from .command import simple_commands
from .ended import Ended
from .variables import OF_NVCC, OF_THE_TOOLKIT

MAX_FILES = 20_000  # looked at, since the folder could be anything

_BUILD_FILES = ("Makefile", "makefile", "GNUmakefile", "build.ninja", "CMakeLists.txt", "CMakeCache.txt", "meson.build")
_PYTHON_BUILD_FILES = ("setup.py", "pyproject.toml")
_WRITTEN = r"^(?!.*/CMakeFiles/).*(/(GNU)?[Mm]akefile[^/]*|/CMakeLists\.txt|/meson\.build|/setup\.py|\.(mk|sh|cmake))$"
_ABSOLUTE = r"""(?: /usr/local | /opt ) /cuda (?: -[0-9.]+ )? (?![\w-])
    | (?<![\w})$.~"]) /[\w./-]* /bin/nvcc \b"""
# A default that gives way to a variable which `run` sets.
_YIELDING = rf"\b(?:{'|'.join([*OF_NVCC, *OF_THE_TOOLKIT])})\b[\"']?\s*(?:\?=|:-|,)"
_MOST_TEXT = 1 << 20
_OTHER_FOLDERS = (".", "CompilerId", "meson-private", "site-packages", "node_modules", "__pycache__")


def of_build(ended: Ended) -> list[str]:
    """Nearest first: what lies beside its output, then all under those of its folders that have a build file."""
    worked_in = [*ended.named_folders, *(record.folder for record in ended.records if record.folder)]
    outputs = (os.path.dirname(os.path.join(record.folder, record.output)) for record in ended.records)
    projects = list(filter(_is_project, dict.fromkeys(worked_in)))
    flat = outputs if ended.records else ended.named_folders
    beside = (entry.path for folder in _real(flat) for entry in _entries(folder))
    commands = simple_commands(ended.request.command)
    words = (os.path.join(ended.folder, word) for command in commands for word in command)
    named = map(os.path.normpath, filter(os.path.isfile, words))  # such as a script, or a Makefile after -f
    scripts = [path for path in named if re.search(_WRITTEN, path)]
    return list(dict.fromkeys([*scripts, *islice(beside, MAX_FILES), *islice(_under(projects), MAX_FILES)]))


def build_lines(ended: Ended) -> Iterator[tuple[Place, str]]:
    """Of the files that people write to drive a build, without comments."""
    for path in of_build(ended):
        if re.search(_WRITTEN, path) and os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, encoding="utf-8", errors="replace") as file:
                text = file.read(_MOST_TEXT)
            if "CMAKE generated file" not in text[:100]:
                lines = enumerate(text.splitlines(), 1)
                yield from ((Place(ended.shown(path), number), line.partition("#")[0]) for number, line in lines)


def absolute_paths(ended: Ended) -> Iterator[tuple[Place | None, str]]:
    """Of nvcc or a toolkit, in the command or the build's files."""
    for place, line in [(None, " ".join(ended.request.command)), *build_lines(ended)]:
        if (found := re.search(_ABSOLUTE, line, re.VERBOSE)) and not re.search(_YIELDING, line[: found.start()]):
            yield place, found[0]


def names_a_toolkit(ended: Ended) -> bool:
    """Whether the build would keep to this machine's toolkit, if archsel chose another."""
    includes = (word for record in ended.records for word in record.words if word.startswith("-I/"))
    return any(re.search(_ABSOLUTE, word, re.VERBOSE) for word in includes)


def _is_project(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in (*_BUILD_FILES, *_PYTHON_BUILD_FILES))


def _real(folders: Iterable[str]) -> list[str]:
    absolute = filter(os.path.isabs, dict.fromkeys(folders))
    return list(dict.fromkeys(map(os.path.realpath, absolute)))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _under(folders: Iterable[str]) -> Iterator[str]:
    waiting = _real(folders)
    known = set(waiting)
    for folder in waiting:
        entries = _entries(folder)
        if any(entry.name in ("pyvenv.cfg", "conda-meta", "nvvm") for entry in entries):
            continue  # an environment or a toolkit
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield entry.path
            elif not entry.name.startswith(_OTHER_FOLDERS) and entry.path not in known:
                waiting.append(entry.path)
