"""One call of nvcc, or of the host compiler: which targets it asks for, and the same call with others."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..cuda.targets import Arch, Target, Toolkit, machine_code, ptx
from ..spec import options

TARGET_FLAGS = (*options.GENCODE, *options.ARCH, *options.CODE)
LTO_FLAGS = ("dlto", "dlink-time-opt", "lto")

_NAME = r"(?P<kind>sm|compute|lto)_(?P<arch>[0-9]{2,3}[af]?)\b"
_WORD = r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|\S)+"""
_DEEPEST = 10  # options files that name others
_NO_LINK = ("c", "compile", "dc", "device-c", "dw", "device-w", "cuda", "lib")
_DEVICE_LINK = ("dlink", "device-link")
_ONE_IMAGE = ("ptx", "cubin", "optix-ir", "ltoir")
_PREPROCESS = ("E", "preprocess")
_DEPENDENCIES = ("M", "MM", "generate-dependencies", "generate-nonsystem-dependencies")
_NO_WORK = "dryrun V version h help clean clean-targets list-gpu-code code-ls list-gpu-arch arch-ls"
_LINKED = r"\.(o|obj|a|lib|so(\.[0-9.]+)?|cubin|fatbin)$"
_SOURCE = r"\.(cu|c|cc|cpp|cxx|c\+\+|C|ptx)$"
_PROBE = r"""CMakeTmp | CMakeScratch | CompilerId | cmTC_ | __cmake_ | meson-private | ^/dev/null$
    | (^|/)(conftest|flagcheck|tmp\w{8})\.c\w*$"""
_ATTACHED = r"-(?P<name>[DUIL]|l(?!(ib|to|toir|dir|ink|ineinfo)(=|$)))(?P<value>.+)"  # as in -lcublas


class Argument(NamedTuple):
    """A flag with its value; or, with no name, an input."""

    name: str
    value: str
    words: range  # its place in the list


class Call(NamedTuple):
    arguments: Sequence[Argument]  # from the environment and the options files too

    def has(self, *names: str) -> bool:
        return any(argument.name in names for argument in self.arguments)

    def values(self, *names: str) -> list[str]:
        return [argument.value for argument in self.arguments if argument.name in names]

    @property
    def compiles(self) -> bool:
        """Device code, that is."""
        inputs = self.values("")
        if "cu" in self.values("x"):
            return bool(inputs)
        return any(name.endswith((".cu", ".ptx")) for name in inputs)

    @property
    def words(self) -> list[str]:
        """One for each argument, wherever it came from."""
        return [f"-{name}={value}" if name else value for name, value, _ in self.arguments]

    @property
    def sources(self) -> list[str]:
        return [name for name in self.values("") if re.search(_SOURCE, name)]

    @property
    def includes(self) -> list[str]:
        return self._lists("I", "include-path", "isystem", "system-include")

    @property
    def library_folders(self) -> list[str]:
        return self._lists("L", "library-path")

    @property
    def libraries(self) -> list[str]:
        """The shared ones, by their names after -l."""
        files = (re.search(r"(?:^|/)lib([^/]+?)\.so[.0-9]*$", name) for name in self.values(""))
        runtime = ["cudart"] if "shared" in self.values("cudart") else []
        return [*self._lists("l", "library"), *(file[1] for file in files if file), *runtime]

    def _lists(self, *names: str) -> list[str]:
        return [part for value in self.values(*names) for part in value.split(",")]

    def is_probe(self, folder: str) -> bool:
        """A question from a build system, which may fail on purpose."""
        inputs = self.values("")
        return not inputs or any(re.search(_PROBE, name, re.VERBOSE) for name in (*inputs, self.output, folder))

    @property
    def can_be_repeated(self) -> bool:
        """Not if it reads a stream, or runs what it builds."""
        streams = (re.fullmatch(r"-|@?/dev/(stdin|fd/.*)|@?/proc/.*/fd/.*", name) for name in self.values(""))
        return not any(streams) and not self.has("run")

    @property
    def prints_its_result(self) -> bool:
        return self.has(*_PREPROCESS, *_DEPENDENCIES) or self.output in ("-", "/dev/stdout")

    @property
    def does_nothing(self) -> bool:
        return self.has(*_NO_WORK.split())

    @property
    def preprocesses(self) -> bool:
        return self.has(*_PREPROCESS) and not self.has(*_DEPENDENCIES)

    @property
    def makes_code(self) -> bool:
        return (self.compiles or self.links) and not self.has(*_PREPROCESS, *_DEPENDENCIES)

    @property
    def makes_one_image(self) -> bool:
        return self.has(*_ONE_IMAGE)

    @property
    def links(self) -> bool:
        if self.has(*_DEVICE_LINK):
            return True
        stops_early = self.has(*_NO_LINK, *_ONE_IMAGE, *_PREPROCESS, *_DEPENDENCIES, "fatbin")
        return not stops_early and (bool(self.values("")) or self.links_others)

    @property
    def links_others(self) -> bool:
        """Whether device code may come in that this call does not compile."""
        return self.has("l", "library") or any(re.search(_LINKED, name) for name in self.values(""))

    @property
    def output(self) -> str:
        return "".join(self.values("o", "output-file")[-1:])

    @property
    def code_kinds(self) -> set[str]:
        """Which of "sm", "compute" and "lto" it names."""
        return {name["kind"] for value in self.values(*TARGET_FLAGS) for name in re.finditer(_NAME, value)}

    def targets(self, toolkit: Toolkit) -> list[Target]:
        """Link-time IR counts as the machine code that it becomes. `native` names nothing: the plan knows better."""
        found = []
        for value in self.values(*options.GENCODE):
            virtual = re.search(rf"arch\W+{_NAME}", value)
            codes = value[: virtual.start()] + value[virtual.end() :] if virtual else value
            found += _named(codes, Arch.of(virtual["arch"]) if virtual else None)
        arch, codes = "".join(self.values(*options.ARCH)[-1:]).strip("\"'"), ",".join(self.values(*options.CODE))
        if arch in ("all", "all-major"):
            majors = [number for number in toolkit.plain if number % 10 == 0 or number == toolkit.plain[0]]
            numbers = toolkit.plain if arch == "all" else majors
            return found + [machine_code(Arch(number)) for number in numbers]
        own = _named(arch, None)
        return found + (_named(codes, own[0].virtual if own else None) if codes else own)


def _named(text: str, virtual: Arch | None) -> list[Target]:
    return [
        ptx(Arch.of(name["arch"])) if name["kind"] == "compute" else machine_code(Arch.of(name["arch"]), virtual)
        for name in re.finditer(_NAME, text)
    ]


def read(before: str, words: Sequence[str], after: str) -> Call:
    """`before` and `after` are the variables that nvcc adds to its command line."""
    parts = (_split(before), words, _split(after))
    return Call([argument for part in parts for argument in _expanded(part, 0)])


def _arguments(words: Sequence[str]) -> Iterator[Argument]:
    index = 0
    while index < len(words):
        word = words[index]
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or not name:
            argument = Argument("", word, range(index, index + 1))
        elif attached := re.fullmatch(_ATTACHED, word, re.DOTALL):
            argument = Argument(attached["name"], attached["value"], range(index, index + 1))
        elif not equals and options.takes_value(name) and index + 1 < len(words):
            argument = Argument(name, words[index + 1], range(index, index + 2))
        else:
            argument = Argument(name, value, range(index, index + 1))
        yield argument
        index = argument.words.stop


def _expanded(words: Sequence[str], depth: int) -> Iterator[Argument]:
    for argument in _arguments(words):
        yield argument
        for path in _files(argument, depth):
            yield from _expanded(_split(_text_of(path)), depth + 1)


def _files(argument: Argument, depth: int) -> list[str]:
    if depth >= _DEEPEST:
        return []
    if not argument.name and argument.value.startswith("@"):
        return [argument.value[1:]]
    return argument.value.split(",") if argument.name in options.OPTIONS_FILE else []


def _text_of(path: str) -> str:
    """nvcc will complain of a missing file by itself. A pipe could be read only once."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def _split(text: str) -> list[str]:
    return [re.sub(r"""\\(.)|["']""", r"\1", word) for word in re.findall(_WORD, text)]


class Remover(NamedTuple):
    """Takes flags out, and leaves every other byte. An options file that holds one is replaced by a copy."""

    names: Collection[str]  # or, for one value alone, such as l=cublas
    save: Callable[[str], str] | None = None  # writes a copy, and gives its path; without it they are left alone

    def from_words(self, words: Sequence[str]) -> list[str]:
        edits = self._edits(words, 0)
        edited = (edits.get(index, word) for index, word in enumerate(words))
        return [word for word in edited if word is not None]

    def from_text(self, text: str, depth: int = 0) -> str:
        edits, spans = self._edits(_split(text), depth), [word.span() for word in re.finditer(_WORD, text)]
        for index in sorted(edits, reverse=True):
            new = edits[index]
            text = text[: spans[index][0]] + ("" if new is None else f'"{new}"') + text[spans[index][1] :]
        return text

    def _edits(self, words: Sequence[str], depth: int) -> Mapping[int, str | None]:
        edits: dict[int, str | None] = {}
        for argument in _arguments(words):
            paths = _files(argument, depth)
            if argument.name in self.names or f"{argument.name}={argument.value}" in self.names:
                edits |= dict.fromkeys(argument.words)
            elif (copies := [self._copy(path, depth) for path in paths]) != paths:
                last = argument.words[-1]
                edits[last] = words[last].removesuffix(",".join(paths)) + ",".join(copies)
        return edits

    def _copy(self, path: str, depth: int) -> str:
        text = _text_of(path)
        without = self.from_text(text, depth + 1)
        return self.save(without) if self.save and without != text else path
