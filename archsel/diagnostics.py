"""Notes, warnings and errors, and the exit code of each error."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

CHECK_FAILED, BAD_INPUT, UNDETERMINED = 1, 2, 3

# Every other code is bad input.
_EXIT_CODES = dict.fromkeys(
    ("unsupported-target", "unsupported-gpu", "below-minimum", "empty-plan", "preset-lacks-toolkit"), CHECK_FAILED
)
_EXIT_CODES |= dict.fromkeys(
    ("old-toolkit", "old-cub", "old-cmake", "torch-mismatch", "host-compiler", "mixed-toolkit", "compile-failed"),
    CHECK_FAILED,
)
_EXIT_CODES |= dict.fromkeys(
    ("no-nvcc", "broken-nvcc", "no-gpu", "no-cub", "no-torch", "no-gpu-code", "no-decompressor"), UNDETERMINED
)
_EXCERPT = 100


def printable(text: str) -> str:
    """Users' text on one line, with nothing in it that a terminal would obey. Keeps the length."""
    return "".join(char if char.isprintable() else " " for char in text)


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
        first = max(0, self.start - _EXCERPT // 2) if len(self.text) > _EXCERPT else 0
        head = f"{self.source}={'...' if first else ''}{self.text[first : self.start]}"
        tail = self.text[self.start : first + _EXCERPT] + ("..." if len(self.text) > first + _EXCERPT else "")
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
    help: str = ""
    span: Span | None = None
    place: Place | None = None

    def at(self, place: Place) -> Diagnostic:
        return self._replace(place=self.place or place)

    def to_dict(self) -> dict[str, object]:
        facts = {"code": self.code, "severity": self.severity, "message": self.message, "help": self.help}
        return {**facts, **(self.place._asdict() if self.place else {})}

    def __str__(self) -> str:
        details = self.span.underlined() if self.span else []
        if self.help:
            details += f"help: {self.help}".splitlines()
        where = f"{self.place}: " if self.place else ""
        return "\n  ".join(map(printable, [f"{self.severity}[{self.code}]: {where}{self.message}", *details]))


def note(code: str, message: str, help: str = "") -> Diagnostic:
    return Diagnostic(code, "note", message, help)


def warning(code: str, message: str, help: str = "", span: Span | None = None) -> Diagnostic:
    return Diagnostic(code, "warning", message, help, span)


class ArchselError(Exception):
    """The base of every error. `code` is stable, and `exit_code` is what the command line exits with."""

    def __init__(
        self, code: str, message: str, help: str = "", span: Span | None = None, place: Place | None = None
    ) -> None:
        super().__init__(code, message, help, span, place)
        self.code = code
        self.exit_code = _EXIT_CODES.get(code, BAD_INPUT)
        self.diagnostic = Diagnostic(code, "error", message, help, span, place)

    def __str__(self) -> str:
        return str(self.diagnostic)


class ArchselWarning(UserWarning):
    """The category of archsel's warnings."""


def did_you_mean(word: str, choices: Iterable[str], otherwise: str) -> str:
    import difflib  # only a mistake pays for it

    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word[:_EXCERPT].lower(), by_lower, n=1, cutoff=0.65)
    return f"did you mean {by_lower[nearest[0]]}?" if nearest else otherwise


def quoted(text: str) -> str:
    return f"'{text}'" if len(text) <= _EXCERPT else f"'{text[:_EXCERPT]}...'"


def one_of(word: str, choices: Iterable[str], what: str) -> str:
    """`word` in lower case, if it is among the choices."""
    choices = list(choices)
    if word.lower() not in choices:
        raise ArchselError(
            "bad-argument", f"unknown {what} {quoted(word)}", did_you_mean(word, choices, f"use {', '.join(choices)}")
        )
    return word.lower()
