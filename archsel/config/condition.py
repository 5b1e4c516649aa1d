"""Conditions on a value, as preset keys and a matrix's `when` write them."""

from __future__ import annotations

import re
from collections.abc import Callable

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ..cuda.targets import version_text
from ..cuda.versions import parse_cuda
from ..diagnostics import ArchselError
from ..text import quoted

Condition = Callable[[str], bool]

_OPERATORS = ("<", ">", "=", "!", "~")
_BARE_MAJOR = r"(?P<operator><=|>=|==|!=|<|>|^)\s*(?P<major>[0-9]{1,9})(?:\.[x*])?\s*(?=,|$)"


def on_value(text: str) -> Condition:
    """A plain value, or a version specifier, which sees the number that a value starts with: 3.13 of 3.13t."""
    if not text.startswith(_OPERATORS):
        return text.__eq__
    try:
        if re.search("[0-9]{100}", text):  # int() refuses thousands of digits
            raise InvalidSpecifier
        specifier = SpecifierSet(text)
    except InvalidSpecifier:
        message = f"{quoted(text)} is not a version specifier"
        raise ArchselError("faulty-file", message, 'write it as in ">=12.8" or ">=12.4,<13"') from None

    def holds(value: str) -> bool:
        number = re.match(r"[0-9]{1,9}(\.[0-9]{1,9})*", value)
        if not number:
            raise ArchselError("faulty-file", f"{quoted(text)} compares versions, and {quoted(value)} is none")
        return specifier.contains(number[0], prereleases=True)

    return holds


def on_compiler(text: str) -> Condition:
    """A bare major means any of its releases."""
    if text.isdecimal():
        return lambda value: value.partition(".")[0] == text
    return on_value(_whole_majors(text) if text.startswith(_OPERATORS) else text)


def on_cuda(text: str) -> Condition:
    """Patch numbers are ignored on both sides, and a bare major means any of its releases."""
    text = _whole_majors(text)
    if not text.startswith(_OPERATORS):
        text = f"=={version_text(parse_cuda(text))}"
    holds = on_value(text if "~" in text else re.sub(r"(?<![0-9.])([0-9]+\.[0-9]+)(\.[0-9]+)+", r"\1", text))
    return lambda value: holds(version_text(parse_cuda(value)))


def _whole_majors(text: str) -> str:
    def widened(clause: re.Match[str]) -> str:
        operator, major = clause["operator"] or "==", int(clause["major"])
        forms = {"<=": f"<{major + 1}", ">": f">={major + 1}", "==": f"=={major}.*", "!=": f"!={major}.*"}
        return forms.get(operator, f"{operator}{major}")

    return re.sub(_BARE_MAJOR, widened, text)
