"""The user's command, parsed once: the programs that it starts, and the folder of each."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

_SHELLS = ("sh", "bash", "dash", "zsh")
_PREFIX = r"(\S*/)?(env|time|nice|nohup|exec|timeout|ccache|sccache|then|do|else|!|\{)|-.*|[0-9]+[smh]?"
_ASSIGNMENT = r"(?P<name>\w+)=(?P<value>.*)"
_SEPARATORS = ";&|()\n"
PYTHON = r"(python|pypy)[0-9.]*t?"


class Tool(Enum):
    """A kind of program, by the pattern of its name."""

    MAKE = "g?make|ninja"
    CMAKE = "cmake"
    MESON = "meson"
    COMPILER = r"nvcc|(.*-)?(gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(-[0-9.]+)?"
    PIP = "pip[0-9.]*"
    UV = "uv"
    PYTHON = PYTHON
    CHORE = "cd|mkdir|rm|echo|printf|export|unset|set|true|test|touch|cat|ls|sleep|wait|exit|source|[.:]|fi|done|}"
    OTHER = ".*"


class Step(NamedTuple):
    """One program that the command starts."""

    program: str
    tool: Tool  # for `python -m pip`, pip
    arguments: Sequence[str]  # the tool's own
    folder: str
    variables: Mapping[str, str]  # those that the command itself has set by then

    @property
    def is_pythonic(self) -> bool:
        return self.tool in (Tool.PIP, Tool.UV, Tool.PYTHON)

    @property
    def builds_all(self) -> bool:
        """Whether it is a build tool that was given no target of its own."""
        if self.tool == Tool.CMAKE:
            return "--build" in self.arguments and not self.values("--target", "-t")
        if self.tool == Tool.UV:
            return not {"sync", "run"}.isdisjoint(self.arguments[:2])
        with_values = {*self.values("-C", "--directory", "-f", "--file", "-j", "-l"), "all", "install", "compile"}
        has_goals = any(re.fullmatch("[^-=][^=]*", word) and word not in with_values for word in self.arguments)
        only_asks = not {"-n", "-q", "-t", "--dry-run", "--version", "--help"}.isdisjoint(self.arguments)
        return self.tool in (Tool.MAKE, Tool.MESON) and not has_goals and not only_asks

    def values(self, *flags: str) -> list[str]:
        """The values of these options, in any of the usual spellings."""
        found = []
        for word, following in zip(self.arguments, [*self.arguments[1:], ""], strict=False):
            for flag in flags:
                attached = f"{flag}=" if flag.startswith("--") else flag
                if word == flag:
                    found.append(following)
                elif word.startswith(attached):
                    found.append(word.removeprefix(attached))
        return list(filter(None, found))

    def path(self, name: str) -> str:
        """The real path of a name among its arguments."""
        return os.path.realpath(os.path.join(self.folder, os.path.expanduser(name)))

    def paths(self, *flags: str) -> list[str]:
        return [self.path(value) for value in self.values(*flags)]


def steps_of(command: Sequence[str], folder: str) -> list[Step]:
    """The command itself; or each program in a line that it gives to a shell."""
    return list(_steps([list(command)], folder, {}))


def _steps(commands: Sequence[list[str]], folder: str, exported: dict[str, str]) -> Iterator[Step]:
    outer_folders = []
    for command in commands:
        if command == ["("]:
            outer_folders.append(folder)
            continue
        if command == [")"]:
            folder = outer_folders.pop() if outer_folders else folder
            continue
        variables, words = _without_prefix(command)
        if not words or words[0] == "export":
            exported = exported | variables | _without_prefix(words[1:])[0]
            continue
        step = _step(words, folder, exported | variables)
        if line := _shell_line(words):
            yield from _steps(_simple_commands(line), folder, dict(step.variables))
            continue
        yield step
        if step.program == "cd" and step.arguments:
            folder = step.path(step.arguments[-1])


def _step(words: Sequence[str], folder: str, variables: Mapping[str, str]) -> Step:
    program, *arguments = words
    tool = _tool(os.path.basename(program))
    if tool == Tool.PYTHON and "-m" in arguments[:-1]:
        module, *rest = arguments[arguments.index("-m") + 1 :]
        if _tool(module) in (Tool.PIP, Tool.UV):
            return Step(program, _tool(module), rest, folder, variables)
    return Step(program, tool, arguments, folder, variables)


def _tool(name: str) -> Tool:
    return next(tool for tool in Tool if re.fullmatch(tool.value, name, re.DOTALL))


def _without_prefix(command: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The variables that stand before the program, and the words from the program on."""
    variables, words = {}, list(command)
    while words:
        if assignment := re.fullmatch(_ASSIGNMENT, words[0], re.DOTALL):
            variables[assignment["name"]] = assignment["value"]
        elif words[0] == "-u":  # env's, with the name of a variable
            del words[1:2]
        elif not re.fullmatch(_PREFIX, words[0], re.DOTALL):
            break
        del words[0]
    return variables, words


def _shell_line(words: Sequence[str]) -> str:
    if os.path.basename(words[0]) not in _SHELLS:
        return ""
    for flag, following in pairwise(words[1:]):
        if re.fullmatch("-[a-z]*c[a-z]*", flag):
            return following
    return ""


def _simple_commands(line: str) -> list[list[str]]:
    """The commands of a line for a shell, and each bracket on its own. Nothing is expanded."""
    reader = shlex.shlex(line.replace("\\\n", ""), posix=True, punctuation_chars=_SEPARATORS + "<>")
    reader.whitespace, reader.whitespace_split, reader.commenters = " \t", True, ""
    try:
        words = list(reader)
    except ValueError:  # a quote that is never closed
        words = line.split()
    commands: list[list[str]] = [[]]
    is_redirected = False
    for word in words:
        if is_redirected:
            is_redirected = False
        elif re.fullmatch("&?[<>]+&?", word):
            is_redirected = True
        elif word and not word.strip(_SEPARATORS):
            commands += [[bracket] for bracket in word if bracket in "()"]
            commands.append([])
        else:
            commands[-1].append(word)
    return list(filter(None, commands))
