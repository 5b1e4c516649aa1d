"""A call of a compiler that failed, as a value. gcc's messages may be translated, but the names in them are not."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ..calls.arguments import ReadFile
from ..cuda.targets import Pair

_COLOUR = r"\x1b\[[0-9;]*[mK]|\x1b\]8;[^\x07\x1b]*(?:\x07|\x1b\\)"
_PLACED = r"(?P<file>[^\s:(][^:\n]*?)(?::(?P<line>[0-9]+)(?::[0-9]+)?|\((?P<own_line>[0-9]+)\)): (?P<text>\S.*)"
_NOTE = r"note|Anmerkung|nota"
_NO_ERROR = rf"{_NOTE}|warning|remark|required |In |recursively |undefined reference"
_WARNING_FLAG = r"^(?!error).*\[-W(?!error)[\w=+-]+\]$"
_QUOTES = "\"'`\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_QUOTED = rf"[{_QUOTES}]\s?([^{_QUOTES}]+?)\s?[{_QUOTES}]"
_DECORATION = r"\b(?:const|struct|class) |::(?:THRUST|CUB)_\w+_NS|::_V_\w+|::__4|^::|^\w+::(?=(?:cub|thrust)\b)"
_MISSING_HEADER = r"[^:]+: (?:'(?P<by_clang>[^']+)' file not found|(?P<by_gcc>[\w./+-]+) ?: )"
_SUGGESTED_HEADER = rf"(?:include|header) [{_QUOTES}]?<([\w/.]+)>"
_UNDEFINED_SYMBOL = rf"undefined (?:reference to (?:symbol )?[{_QUOTES}]|symbol: )([^{_QUOTES}@\n]+)"
_UNKNOWN_NAME = r'is undefined|not (?:been )?declared|undeclared|name followed by "::"'
_EXCERPT = r"(?m)^(?:[ \t]|[0-9]+ \|).*\n?"
_NO_CODE = r"""//.*|/\*.*?(?:\*/|$)|"(?:\\.|[^"\\])*\""""
_MOST_HEADERS = 50
_LONGEST_LINE = 2000
_LONGEST_STATEMENT = 8  # lines


class Error(NamedTuple):
    file: str
    line: int
    text: str
    names: frozenset[str]  # those that it quotes
    suggested: str = ""  # the header that the compiler's note says to include
    expanded_at: tuple[str, int] | None = None  # the file and line that use the macro which it lies in


class Failure(NamedTuple):
    said: str
    words: Sequence[str]  # the compiler's arguments
    release: Pair | None  # the toolkit's
    variables: Mapping[str, str]  # the environment
    is_nvcc: bool = True
    read_file: ReadFile | None = None  # by a path as the compiler gave it

    @property
    def lowest(self) -> int | None:
        """The lowest architecture that the source was compiled as, if the arguments tell."""
        numbers = re.findall(r"(?:compute|arch[= ]sm)_([0-9]{2,3})", " ".join(self.words))
        return min(map(int, numbers), default=None)

    @property
    def errors(self) -> Sequence[Error]:
        """Those that have a place in a source."""
        return _errors(self.said)

    @property
    def messages(self) -> str:
        """What was said, without the lines of source that were shown with it."""
        return re.sub(_EXCERPT, "", self.said)

    def about(self, name: str) -> Error | None:
        """The first error that names this, as a whole or as a scope and its member."""
        parts = set(name.split("::"))
        naming = (error for error in self.errors if name in error.names or parts <= error.names)
        return next(naming, None)

    def code_at(self, error: Error) -> str:
        """The error's line of source, without its comments and strings."""
        return self._code(error.file, error.line, error.line)

    def statement_at(self, error: Error) -> str:
        """The statement that the error's line belongs to, and the one that uses its macro."""
        parts = []
        for file, line in filter(None, [(error.file, error.line), error.expanded_at]):
            before = self._code(file, line - _LONGEST_STATEMENT, line - 1)
            own = self._code(file, line, line)
            after = "" if own.rstrip().endswith(";") else self._code(file, line + 1, line + _LONGEST_STATEMENT)
            parts += [re.split("[;{}]", before)[-1], own, re.split("[;{}]", after)[0]]
        return " ".join(parts)

    def namespaces_opened_at(self, error: Error) -> list[str]:
        """Those that the error's file, or a header of its, opens; if the error is about a name that is unknown."""
        if not self.read_file or not re.search(_UNKNOWN_NAME, error.text):
            return []
        folders = [word.removeprefix("-I=") for word in self.words if word.startswith("-I=")]
        return _opened_namespaces(self.read_file, error.file, tuple(folders))

    def _code(self, file: str, first: int, last: int) -> str:
        lines = _lines(self.read_file, file) if self.read_file else []
        return " ".join(re.sub(_NO_CODE, " ", line[:_LONGEST_LINE]) for line in lines[max(first - 1, 0) : last])

    @property
    def missing_header(self) -> str:
        found = (re.match(_MISSING_HEADER, error.text) for error in self.errors)
        return next((match["by_clang"] or match["by_gcc"] for match in found if match), "")

    @property
    def missing_libraries(self) -> list[str]:
        """By their names after -l."""
        return re.findall(r"(?m)^\S*\b(?:ld|mold)[\w.-]*: .*? -l([\w+.-]+)", self.said)

    @property
    def undefined_symbols(self) -> list[str]:
        """Those that the linker did not find."""
        return list(dict.fromkeys(re.findall(_UNDEFINED_SYMBOL, self.messages)))


def without_colours(said: str) -> str:
    return re.sub(_COLOUR, "", said)


@lru_cache(maxsize=16)
def _lines(read_file: ReadFile, path: str) -> list[str]:
    return read_file(path).split("\n")


@lru_cache(maxsize=16)
def _opened_namespaces(read_file: ReadFile, path: str, folders: tuple[str, ...]) -> list[str]:
    """Those with a using-directive in this file, or in the first headers that it reaches by a name in quotes."""
    paths, found = [path], []
    for file in islice(paths, _MOST_HEADERS):
        text = read_file(file)
        found += re.findall(r"(?m)^\s*using namespace (\w+);", text)
        for name in re.findall(r'(?m)^\s*#\s*include\s*"([^"\n]+)"', text):
            places = (posixpath.join(folder, name) for folder in (posixpath.dirname(file), *folders))
            paths += [place for place in islice(filter(read_file, places), 1) if place not in paths]
    return found


@lru_cache(maxsize=4)
def _errors(said: str) -> list[Error]:
    errors: list[Error] = []
    follows_an_error = False
    for line in said.splitlines():
        if not (placed := re.match(_PLACED, line[:_LONGEST_LINE])):
            continue
        text = placed["text"]
        if re.match(_NOTE, text):
            if follows_an_error and (header := re.search(_SUGGESTED_HEADER, text)):
                errors[-1] = errors[-1]._replace(suggested=header[1])
            elif follows_an_error and "in expansion of macro" in text:  # the last of these is the outermost
                errors[-1] = errors[-1]._replace(expanded_at=(placed["file"], int(placed["line"])))
            continue
        follows_an_error = not re.match(_NO_ERROR, text) and not re.search(_WARNING_FLAG, text)
        if follows_an_error:
            errors.append(Error(placed["file"], int(placed["line"] or placed["own_line"]), text, _names(text)))
    return errors


def _names(text: str) -> frozenset[str]:
    told = re.split("did you mean", text, flags=re.IGNORECASE)[0]
    return frozenset(re.sub(_DECORATION, "", name) for name in re.findall(_QUOTED, told))
