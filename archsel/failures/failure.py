"""A call of a compiler that failed, as a value. gcc's messages may be translated, but the names in them are not."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..cuda.targets import Pair

_COLOUR = r"\x1b\[[0-9;]*[mK]|\x1b\]8;[^\x07\x1b]*(?:\x07|\x1b\\)"
_PLACED = r"(?P<file>[^\s:(][^:\n]*?)(?::(?P<line>[0-9]+)(?::[0-9]+)?|\((?P<own_line>[0-9]+)\)): (?P<text>\S.*)"
_NO_ERROR = r"warning|note|remark|required |In |recursively "
_QUOTES = "\"'`\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_QUOTED = rf"[{_QUOTES}]\s?([^{_QUOTES}]+?)\s?[{_QUOTES}]"
_DECORATION = r"\b(?:const|struct|class) |::(?:THRUST|CUB)_\w+_NS|::_V_\w+|^::"
_MISSING_HEADER = r"[^:]+: (?:'(?P<by_clang>[^']+)' file not found|(?P<by_gcc>[\w./+-]+) ?: )"
_LONGEST_LINE = 2000


class Error(NamedTuple):
    file: str
    line: int
    text: str
    names: frozenset[str]  # those that it quotes


class Failure(NamedTuple):
    said: str
    words: Sequence[str]  # the compiler's arguments
    release: Pair | None  # the toolkit's
    variables: Mapping[str, str]  # the environment
    is_nvcc: bool = True

    @property
    def lowest(self) -> int | None:
        """The lowest architecture that the source was compiled as, if the arguments tell."""
        numbers = re.findall(r"(?:compute|arch[= ]sm)_([0-9]{2,3})", " ".join(self.words))
        return min(map(int, numbers), default=None)

    @property
    def errors(self) -> Sequence[Error]:
        """Those that have a place in a source."""
        return _errors(self.said)

    def about(self, name: str) -> Error | None:
        """The first error that names this, as a whole or as a scope and its member."""
        parts = set(name.split("::"))
        naming = (error for error in self.errors if name in error.names or parts <= error.names)
        return next(naming, None)

    @property
    def missing_header(self) -> str:
        found = (re.match(_MISSING_HEADER, error.text) for error in self.errors)
        return next((match["by_clang"] or match["by_gcc"] for match in found if match), "")

    @property
    def missing_libraries(self) -> list[str]:
        """By their names after -l."""
        return re.findall(r"(?m)^\S*\b(?:ld|mold)[\w.-]*: .*? -l([\w+.-]+)", self.said)


def without_colours(said: str) -> str:
    return re.sub(_COLOUR, "", said)


@lru_cache(maxsize=4)
def _errors(said: str) -> list[Error]:
    lines = (re.match(_PLACED, line[:_LONGEST_LINE]) for line in said.splitlines())
    return [
        Error(line["file"], int(line["line"] or line["own_line"]), line["text"], _names(line["text"]))
        for line in lines
        if line and not re.match(_NO_ERROR, line["text"]) and not re.search(r"\[-W(?!error)[\w=+-]+\]$", line["text"])
    ]


def _names(text: str) -> frozenset[str]:
    told = re.split("did you mean", text, flags=re.IGNORECASE)[0]
    return frozenset(re.sub(_DECORATION, "", name) for name in re.findall(_QUOTED, told))
