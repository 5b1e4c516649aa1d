"""Reads preprocessed CUDA headers for the names that they declare. The compiler has the last word on each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_MARKER = re.compile(r'# [0-9]+ "([^"]*)"')
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])+'|\w+|::|\S""")
_ATTRIBUTE = re.compile(r"\[ \[ .*? \] \] |(?:__attribute__|alignas) \( (?:[^()]|\((?:[^()]|\([^()]*\))*\))*\) ")
_NAMESPACE = re.compile(r"(?P<inline>inline )?namespace (?P<name>[\w: ]*)$")
_TYPE = re.compile(r"\b(?:struct|class|union|enum) (?:class )?(\w+) (?:final )?(?:: (?!:).*)?$")
_NAMED = (
    re.compile(r"\busing (\w+) ="),
    re.compile(r"\busing (?!namespace)[\w: ]*:: (\w+) $"),
    re.compile(r"^typedef .*?\( \* (\w+) \)"),
    re.compile(r"(?<!:: )\b(?!decltype|static_assert|noexcept|_)(\w+) \("),
    re.compile(r"(?<!struct )(?<!class )(?<!:: )\b(\w+) (?:= .*)?$"),
)


class Declaration(NamedTuple):
    name: str  # with its namespaces
    file: str
    text: str  # its tokens, each followed by a space


def declarations(preprocessed: str) -> Iterator[Declaration]:
    """Yield what is declared in namespaces, with the members of cudaDeviceProp and of plain enums."""
    scopes: list[str | None] = []  # what each open brace adds to a name; None where nothing inside counts
    statement = ""
    for token, file in _tokens(preprocessed):
        ends_an_enumerator = token == "," and scopes[-1:] == ["enum"]
        if token not in ("{", "}", ";") and not ends_an_enumerator:
            if None not in scopes:
                statement += f"{token} "
            continue
        text = _without_template_head(_ATTRIBUTE.sub("", statement))
        statement = ""
        if None not in scopes and (name := _name_in(text, has_body=token == "{")):
            outer = [scope for scope in scopes if scope and scope != "enum"]
            yield Declaration("::".join([*outer, name]), file, text)
        if token == "{":
            scopes.append(_scope_of(text))
        elif token == "}":
            scopes.pop()


def macros(preprocessed: str) -> dict[str, str]:
    """The macros without parameters, and their values. The text must come from -dD."""
    return dict(re.findall(r"(?m)^#define (\w+) (.*)$", preprocessed))


def _tokens(preprocessed: str) -> Iterator[tuple[str, str]]:
    file = ""
    for line in preprocessed.splitlines():
        if marker := _MARKER.match(line):
            file = marker[1]
        elif not line.lstrip().startswith("#"):
            for token in _TOKEN.findall(line):
                yield token, file


def _without_template_head(text: str) -> str:
    if not text.startswith("template <"):
        return text
    depth = 0
    for bracket in re.finditer("(?<!- )[<>]", text):
        depth += 1 if bracket[0] == "<" else -1
        if not depth:
            return text[bracket.end() + 1 :]
    return ""


def _name_in(text: str, has_body: bool) -> str:
    if _NAMESPACE.match(text):
        return ""
    if has_body and (defined := _TYPE.search(text)):
        return defined[1]
    for pattern in _NAMED:
        if found := pattern.search(text):
            return found[1]
    return ""


def _scope_of(text: str) -> str | None:
    if namespace := _NAMESPACE.match(text):
        return "" if namespace["inline"] else namespace["name"].replace(" ", "")
    if text == 'extern "C" ':
        return ""
    if re.match(r"(?:typedef )?enum (?!class)", text):
        return "enum"
    return "cudaDeviceProp" if text == "struct cudaDeviceProp " else None
