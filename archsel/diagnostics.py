"""Notes, warnings and errors, their remedies, and the exit code of each error."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any, NamedTuple

from . import shell
from .text import EXCERPT, either, printable, quoted

CHECK_FAILED, BAD_INPUT, UNDETERMINED = 1, 2, 3
MISSPELT = 0.85  # a likeness at which one word is surely a slip for the other

# Every other code is bad input.
_CODES = {
    CHECK_FAILED: """unsupported-target unsupported-gpu below-minimum empty-plan preset-lacks-toolkit old-toolkit
        old-cub old-cmake torch-mismatch host-compiler mixed-toolkit mixed-standard compile-failed
        extra-targets no-toolkit unfit-toolkit unserved-gpu unusable-gpu stale-cmake-folder cached-toolkit""",
    UNDETERMINED: """no-nvcc broken-nvcc no-gpu no-cub no-torch no-gpu-code no-decompressor
        no-cluster unknown-node download-failed""",
}
_EXIT_CODES = {code: exit_code for exit_code, codes in _CODES.items() for code in codes.split()}


class Cure(Enum):
    """A way out that takes an option. Each value is the name of that option's argument."""

    DROP = "drop_unsupported"
    CUDA = "cuda"
    NVCC = "nvcc"
    GPU = "gpus"
    DRIVER = "driver"
    FORMAT = "format"
    INSTALLED = "installed"
    INCLUDE_DIR = "include_dirs"


class Remedy(NamedTuple):
    """A sentence, and the commands that carry it out, in order. Each works as printed."""

    sentence: str
    commands: tuple[tuple[str, ...], ...] = ()
    variables: tuple[tuple[str, str], ...] = ()  # set for the commands

    @classmethod
    def of(cls, sentence: str, *commands: Iterable[str], **variables: str) -> Remedy:
        return cls(sentence, tuple(map(tuple, commands)), tuple(variables.items()))

    def to_dict(self) -> dict[str, Any]:
        return {"commands": list(map(shell.resolved, self.commands)), "variables": dict(self.variables)}


Way = str | Cure | Remedy
Front = Mapping[Cure, str | Remedy]  # the cures that a command, function or file format has, in its own words
Help = str | Remedy | Sequence[Way]  # one piece of advice, or alternatives


def fetching_toolkit(release: tuple[int, int] | None = None) -> Remedy:
    """For a command that fetches nothing itself. A toolkit that is in the way still wins, until CUDA_HOME is set."""
    if not shell.is_on_linux() or (release and release < (12, 0)):
        return Remedy("install a whole toolkit from NVIDIA")
    if not release:
        return Remedy.of("fetch one", ["archsel", "toolkit", "install"])
    version = "{}.{}".format(*release)
    sentence = "fetch a whole toolkit, and set CUDA_HOME to the folder that this prints"
    return Remedy.of(sentence, ["archsel", "toolkit", "install", version])


def ways_text(ways: Iterable[Way]) -> str:
    """Each command stands alone on its line. A cure that no front has put into words is left out."""
    paragraphs, sentences = [], []
    for way in ways:
        if way and not isinstance(way, Cure):
            remedy = Remedy(way) if isinstance(way, str) else way
            sentences.append(remedy.sentence)
            if remedy.commands:
                paragraphs.append("\n".join([f"{either(sentences)}:", *shell.lines(remedy.commands, remedy.variables)]))
                sentences = []
    return "\nor ".join([*paragraphs, *filter(None, [either(sentences)])])


def first_remedy(ways: Iterable[Way]) -> Remedy:
    """The one way that a program may carry out."""
    return next((way for way in ways if isinstance(way, Remedy)), Remedy(""))


class Span(NamedTuple):
    """A stretch of a user's text, and where the text came from."""

    source: str
    text: str
    start: int = 0
    end: int | None = None

    @property
    def word(self) -> str:
        return self.text[self.start : self.end].strip()

    def underlined(self) -> list[str]:
        first = max(0, self.start - EXCERPT // 2) if len(self.text) > EXCERPT else 0
        head = f"{self.source}={'...' if first else ''}{self.text[first : self.start]}"
        tail = self.text[self.start : first + EXCERPT] + ("..." if len(self.text) > first + EXCERPT else "")
        return [head + tail, " " * len(head) + "^" * max(1, min(len(self.word), len(tail)))]


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Diagnostic(NamedTuple):
    """One remark. `severity` is "note", "warning" or "error"; `code` is stable, `message` is for people."""

    code: str
    severity: str
    message: str
    ways: tuple[Way, ...] = ()
    span: Span | None = None
    place: Place | None = None

    @property
    def help(self) -> str:
        return ways_text(self.ways)

    def worded(self, front: Front) -> Diagnostic:
        ways = (front.get(way, way) if isinstance(way, Cure) else way for way in self.ways)
        return self._replace(ways=tuple(ways))

    def at(self, place: Place) -> Diagnostic:
        return self._replace(place=self.place or place)

    def to_dict(self) -> dict[str, object]:
        facts = {"code": self.code, "severity": self.severity, "message": self.message, "help": self.help}
        return {**facts, **first_remedy(self.ways).to_dict(), **(self.place._asdict() if self.place else {})}

    def __str__(self) -> str:
        details = self.span.underlined() if self.span else []
        if self.help:
            details += f"help: {self.help}".replace("\n", "\n      ").splitlines()
        where = f"{self.place}: " if self.place else ""
        return "\n  ".join(map(printable, [f"{self.severity}[{self.code}]: {where}{self.message}", *details]))


def _ways(help: Help) -> tuple[Way, ...]:
    return (help,) if isinstance(help, str | Remedy) else tuple(help)


def note(code: str, message: str, help: Help = "") -> Diagnostic:
    return Diagnostic(code, "note", message, _ways(help))


def warning(code: str, message: str, help: Help = "", span: Span | None = None) -> Diagnostic:
    return Diagnostic(code, "warning", message, _ways(help), span)


def failure(code: str, message: str, help: Help = "", span: Span | None = None) -> Diagnostic:
    """An error that is part of a report, and is not raised."""
    return Diagnostic(code, "error", message, _ways(help), span)


class ArchselError(Exception):
    """The base of every error. `code` is stable, and `exit_code` is what the command line exits with."""

    def __init__(
        self, code: str, message: str, help: Help = "", span: Span | None = None, place: Place | None = None
    ) -> None:
        super().__init__(code, message, help, span, place)
        self.code = code
        self.exit_code = _EXIT_CODES.get(code, BAD_INPUT)
        self.diagnostic = Diagnostic(code, "error", message, _ways(help), span, place)

    def as_warning(self) -> Diagnostic:
        return self.diagnostic._replace(severity="warning")

    def __str__(self) -> str:
        return str(self.diagnostic)


class ArchselWarning(UserWarning):
    """The category of archsel's warnings."""


@contextmanager
def worded_errors(front: Front) -> Iterator[None]:
    try:
        yield
    except ArchselError as error:
        error.diagnostic = error.diagnostic.worded(front)
        raise


def worded(notes: Iterable[Diagnostic], front: Front) -> tuple[Diagnostic, ...]:
    return tuple(dict.fromkeys(remark.worded(front) for remark in notes))


def nearest_word(word: str, choices: Iterable[str], likeness: float = 0.65) -> str | None:
    """The choice that is most like the word, in any case, if one is at least this alike."""
    import difflib  # only a mistake pays for it

    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word[:EXCERPT].lower(), by_lower, n=1, cutoff=likeness)
    return by_lower[nearest[0]] if nearest else None


def did_you_mean(word: str, choices: Iterable[str], otherwise: str) -> str:
    nearest = nearest_word(word, choices)
    return f"did you mean {nearest}?" if nearest else otherwise


def one_of(word: object, choices: Iterable[str], what: str) -> str:
    """`word` in lower case, if it is among the choices."""
    text, choices = str(word), list(choices)
    if text.lower() not in choices:
        help = did_you_mean(text, choices, f"use {', '.join(choices)}")
        raise ArchselError("bad-argument", f"unknown {what} {quoted(text)}", help)
    return text.lower()
