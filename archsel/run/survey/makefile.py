"""The files that a Makefile's default goal needs, as far as its plain rules tell. It may miss some, and adds none."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

_ASSIGNMENT = re.compile(r"(?:export\s+|override\s+)?([\w.]+)\s*(:{0,2}=|\?=|\+=)\s*(.*)")
_RULE = re.compile(r"([^\s:=][^:=]*):(?!=):?([^;=]*)(?:;.*)?")
_UNKNOWN = "?"  # stands for what only make could work out
_DEEPEST = 8  # variables within variables
_LONGEST_LINE = 100_000

Rules = dict[str, list[str]]  # each target's prerequisites, in the order of the file


def default_files(text: str, folder: str, given: Mapping[str, str]) -> set[str]:
    """Their paths, in its folder and beside it, without those that no rule makes. `given` is from the command line."""
    rules, goal = _read(text, folder, given)
    patterns = ["*.o", *(target.replace("%", "*") for target in rules if "%" in target)]
    unvisited, needed = dict(rules), [goal]
    for name in needed:
        needed += unvisited.pop(name, ()) if _UNKNOWN not in name else ()
    made = (name for name in needed if name in rules or any(fnmatchcase(name, pattern) for pattern in patterns))
    paths = (os.path.realpath(os.path.join(folder, name)) for name in made if _UNKNOWN not in name)
    return {path for path in paths if path.startswith(os.path.join(os.path.dirname(folder), ""))}


def _read(text: str, folder: str, given: Mapping[str, str]) -> tuple[Rules, str]:
    """Its rules, and its default goal."""
    variables = {"CURDIR": folder, **given}
    rules: Rules = {}
    for line, is_conditional in _lines(text):
        if assignment := _ASSIGNMENT.fullmatch(line):
            name, how, value = assignment.groups()
            if is_conditional or (how == "?=" and (name in os.environ or name in variables)):
                value = _UNKNOWN
            value = _expanded(value, variables, folder) if how.startswith(":") else value
            variables[name] = given.get(name, f"{variables.get(name, '')} {value}" if how == "+=" else value)
        elif re.match(r"[-s]?include\b", line):  # that file may hold the first rule, and set any variable
            rules.setdefault(_UNKNOWN, [])
            variables = {"CURDIR": folder, **given}
        elif rule := _RULE.fullmatch(_expanded(line, variables, folder)):
            for target in rule[1].split():
                rules.setdefault(target, []).extend([] if is_conditional else rule[2].split())
    goals = (target for target in rules if "%" not in target and not re.fullmatch(r"\.[^/]*", target))
    return rules, variables.get(".DEFAULT_GOAL", "").strip() or next(goals, _UNKNOWN)


def _lines(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each line outside recipes and macros, and whether it stands under a condition."""
    depth = 0
    whole = re.sub(r"(?ms)^define\b.*?^endef\b", "", text.replace("\\\n", " "))
    for line in whole.split("\n"):
        code = line.partition("#")[0].strip()
        if re.match(r"ifn?(?:eq|def)\b", code):
            depth += 1
        elif code == "endif":
            depth -= 1
        elif not line.startswith("\t"):
            yield code, depth > 0


def _expanded(text: str, variables: Mapping[str, str], folder: str) -> str:
    if "$" not in text:
        return text
    for _ in range(_DEEPEST):
        text = re.sub(r"\$[({](\w+)[)}]", lambda name: variables.get(name[1], _UNKNOWN), text)[:_LONGEST_LINE]
        text = re.sub(r"\$\((?:abspath|realpath) ([^\s$()]+)\)", lambda path: os.path.join(folder, path[1]), text)
    for _ in range(_DEEPEST):
        text = re.sub(r"\$[({][^(){}]*[)}]", _UNKNOWN, text)
    return re.sub(r"(?s)\$.*", _UNKNOWN, text)
