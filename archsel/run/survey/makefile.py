"""The files that a Makefile's default goal needs, as far as its plain rules tell. It may miss some, and adds none."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

_ASSIGNMENT = re.compile(r"(?:export\s+|override\s+)?([\w.]+)\s*(:{0,2}=|\?=|\+=)\s*(.*)")
_RULE = re.compile(r"([^\s:=][^:=]*):(?!=):?([^;=]*)(?:;.*)?")
_DEEPEST = 8  # variables within variables
_LONGEST_VALUE = 100_000


def default_files(text: str, folder: str, given: Mapping[str, str]) -> set[str]:
    """Their paths, in its folder and beside it. Those with no rule are left out.

    `given` holds the variables of the command line.
    """
    variables = {"CURDIR": folder}
    rules = []
    for line, is_conditional in _lines(text):
        if assignment := _ASSIGNMENT.fullmatch(line):
            name, how, value = assignment.groups()
            if is_conditional or (how == "?=" and name in os.environ):
                value = variables.get(name, "") if how == "+=" else "$(unknown )"
            elif how == "+=":
                value = f"{variables.get(name, '')} {value}"
            variables[name] = value
        elif rule := _RULE.fullmatch(line):
            rules.append((rule[1], "" if is_conditional else rule[2]))
        elif line.startswith(("include", "-include")) and not rules:
            return set()  # that file may hold the first rule
    variables |= given
    needs: dict[str, list[str]] = {}
    for targets, prerequisites in rules:
        for target in _words(targets, variables, folder) or ["?"]:
            needs.setdefault(target, []).extend(_words(prerequisites, variables, folder))
    goals = (target for target in needs if "%" not in target and not re.fullmatch(r"\.[^/]*", target))
    waiting = _words(variables.get(".DEFAULT_GOAL", ""), variables, folder) or [next(goals, "?")]
    with_a_rule = [target.replace("%", "*") for target in needs if "%" in target] + ["*.o"]
    targets_named = set(needs)
    for name in waiting:
        waiting += needs.pop(name, ())
    made = (name for name in waiting if name in targets_named or any(fnmatchcase(name, rule) for rule in with_a_rule))
    paths = (os.path.realpath(os.path.join(folder, name)) for name in made)
    return {path for path in paths if path.startswith(os.path.join(os.path.dirname(folder), ""))}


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


def _words(text: str, variables: Mapping[str, str], folder: str) -> list[str]:
    """The words that it surely expands to."""
    for _ in range(_DEEPEST):
        text = re.sub(r"\$[({](\w+)[)}]", lambda name: variables.get(name[1], "?"), text)[:_LONGEST_VALUE]
        text = re.sub(r"\$\((?:abspath|realpath) ([^\s$()]+)\)", lambda path: os.path.join(folder, path[1]), text)
    while (shorter := re.sub(r"\$[({][^(){}]*[)}]", "?", text)) != text:
        text = shorter
    return [word for word in text.split() if not re.search(r"[$?*|()]", word)]
