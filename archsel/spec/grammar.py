"""The grammar: text becomes a Spec of tokens. Nothing here knows of a toolkit."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from ..cuda import catalog
from ..cuda.targets import Arch, Target, dotted, machine_code, ptx
from ..diagnostics import ArchselError, Diagnostic, Span, did_you_mean, note, one_of, quoted, warning
from . import gencode

SpecArgument = str | float | Iterable[object] | None

DIALECTS = ("torch", "caffe2", "cmake")
MAX_LENGTH = 65_536

_KEYWORDS = {"All": "All", "all-major": "all-major", "Common": "Common", "Auto": "Auto", "native": "Auto"}
_SPELLINGS = {name: name for name in (*catalog.GENERATIONS, "Manual")} | catalog.ALIASES | _KEYWORDS
_WORDS = {spelling.lower(): word for spelling, word in _SPELLINGS.items()}

# Each maps one character to one, so that offsets still point into the user's text.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys(map(ord, "\u2013\u2014"), ord("-"))
_TO_ASCII |= dict.fromkeys(map(ord, "\u201c\u201d\u201e"), ord('"')) | dict.fromkeys(map(ord, "\u2018\u2019"), ord("'"))
_TO_ASCII |= dict.fromkeys(map(ord, "\ufeff\u200b"), ord(" "))
_TO_PLAIN = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ\"'\\", "abcdefghijklmnopqrstuvwxyz   ")

_START = re.compile(r"[^\s;,\[\]]")
_WORD = re.compile(r"[^\s;,\[\]+]+(?:\s*\([^)]{0,20}\))?(?:\s*\+\s*(?:tegra|tesla))?|\+")
_PTX = re.compile(r"(?:[\s;,]*(?:\+\s*)?ptx(?![^\s;,\]+]))*")
_NUMBER = r"[0-9]{1,3}(?:\.[0-9])?[af]?"
_TARGET = re.compile(rf"(sm|compute)?[_-]?(?<!^[_-])({_NUMBER})(?:\(({_NUMBER})\))?(?:-(real|virtual))?")
# Unquoted, a path may hold spaces as far as its .yaml.
_BARE_PRESET = r"""((?:(?!preset:)[^;,"'\n])+?\.ya?ml|[^\s;,"']+?)(?=\+ptx|\\?;|[\s,"']|$)"""
_PRESET = rf"""(?i)preset:\s*(?!\s)(?:"([^"]+)"|'([^']+)'|{_BARE_PRESET})"""


class Token(NamedTuple):
    """Either `targets` that were written out, or a `word`: a generation, a keyword or "preset:NAME"."""

    span: Span
    targets: tuple[Target, ...] = ()
    word: str = ""
    plus_ptx: bool = False


class Spec(NamedTuple):
    source: str
    dialect: str
    tokens: tuple[Token, ...]
    notes: tuple[Diagnostic, ...]

    @property
    def blank(self) -> bool:
        return not self.tokens


def parse(text: str, source: str = "argument", dialect: str | None = None, native_dialect: str = "torch") -> Spec:
    """`dialect` is the user's choice; without one, -real or -virtual means cmake, else `native_dialect` holds."""
    if len(text) > MAX_LENGTH:
        raise ArchselError("too-large", f"{source} is longer than {MAX_LENGTH:,} characters")
    if dialect is None:
        dialect = "cmake" if re.search(r"(?i)[0-9][af]?-(real|virtual)\b", text) else native_dialect
    reader = _Reader(text, source, one_of(dialect, DIALECTS, "dialect"))
    tokens = tuple(reader.tokens())
    return Spec(source, reader.dialect, tokens, tuple(reader.notes))


def as_text(spec: SpecArgument) -> str:
    """From Python, a spec may also be a number or a list."""
    if isinstance(spec, Iterable) and not isinstance(spec, str):
        return ";".join(map(str, spec))
    return "" if spec is None else str(spec)


def parse_number(text: str) -> Arch | None:
    """One capability with its suffix, written as in a spec."""
    match = re.fullmatch(rf"(?:sm_?|compute_?)?({_NUMBER})", text.strip().lower())
    return _arch(match[1]) if match else None


def parse_minimum(value: str | float | None) -> int:
    if value is None or value == "":
        return 0
    arch = parse_number(str(value))
    if not arch or arch not in catalog.ARCHS or arch.suffix:
        raise ArchselError(
            "bad-argument", "minimum takes one capability", "write it as in 8.0", Span("minimum", str(value))
        )
    return arch.number


def _arch(number: str) -> Arch:
    arch = Arch.of(number.replace(".", ""))
    return Arch(arch.number * 10, arch.suffix) if "." not in number and arch.number < 20 else arch


class _Reader:
    def __init__(self, text: str, source: str, dialect: str) -> None:
        self.whole = Span(source, text)
        self.dialect = dialect
        self.typed = text.translate(_TO_ASCII)
        self.plain = self.typed.translate(_TO_PLAIN)
        self.has_flags = ("-" in self.plain or "=" in self.plain) and bool(
            re.search(gencode.ANY_TARGET_FLAG, self.plain)
        )
        self.notes: list[Diagnostic] = []

    @cached_property
    def separate_codes(self) -> str:
        """What the -code flags name, each once."""
        lists = re.findall(gencode.CODE_FLAG, self.plain)
        return ",".join(dict.fromkeys(name for codes in lists for name in gencode.listed(codes) or [codes]))

    @cached_property
    def has_virtual_arch(self) -> bool:
        return bool(re.search(r"--?(?:arch|gpu-architecture)[\s=;,]+compute_", self.plain))

    def span(self, start: int, end: int) -> Span:
        return self.whole._replace(start=start, end=end)

    def tokens(self) -> Iterator[Token]:
        if "," in self.plain:
            self.check_decimal_commas()
        position = 0
        while first := _START.search(self.plain, position):
            start = first.start()
            if self.has_flags and self.plain.startswith(("-", "arch", "code"), start):
                token = self.flag(start)
            elif self.plain.startswith("preset:", start):
                token = self.preset(start)
            else:
                token = self.word(start)
            assert token.span.end
            position = token.span.end
            if token.targets or token.word:
                yield token

    def check_decimal_commas(self) -> None:
        for match in re.finditer(r"(?<![\w.])(1?[0-9]),([0-9])(?![0-9.])", self.plain):
            meant, span = int(match[1] + match[2]), self.span(*match.span())
            if Arch(meant) in catalog.ARCHS:
                message = f"a comma separates targets, so {match[0]} means {match[1]}.0 and {match[2]}.0"
                help = f"if you meant one target, write {dotted(meant)}"
                if Arch(int(match[2]) * 10) not in catalog.ARCHS:
                    raise ArchselError("decimal-comma", message, help, span)
                self.notes.append(warning("decimal-comma", message, help, span))

    def with_ptx(self, start: int, end: int) -> tuple[Span, bool]:
        tail = _PTX.match(self.plain, end)
        assert tail
        return self.span(start, tail.end()), bool(tail[0])

    def preset(self, start: int) -> Token:
        match = re.compile(_PRESET).match(self.typed, start)
        if not match:
            raise ArchselError(
                "unknown-token", "preset: needs a name", "see `archsel presets`", self.span(start, start + 7)
            )
        span, plus_ptx = self.with_ptx(*match.span())
        name = self.whole.text[slice(*match.span(match.lastindex or 0))]
        return Token(span, word=f"preset:{name}", plus_ptx=plus_ptx)

    def word(self, start: int) -> Token:
        match = _WORD.match(self.plain, start)
        assert match
        word = "".join(match[0].split())
        span, plus_ptx = self.with_ptx(*match.span())
        if word in _WORDS:
            return Token(span, word=_WORDS[word], plus_ptx=plus_ptx)
        number = _TARGET.fullmatch(word)
        if not number:
            raise _unknown(word, self.span(*match.span()))
        prefix, arch, virtual, suffix = number.groups()
        code = machine_code(_arch(arch), _arch(virtual) if virtual else None)
        if prefix == "compute" or suffix == "virtual":
            if prefix == "sm" or suffix == "real" or virtual:
                raise ArchselError("unknown-token", f"{quoted(word)} is both machine code and PTX alone", "", span)
            return Token(span, (ptx(code.arch),))
        both = plus_ptx or (self.dialect == "cmake" and not prefix and not suffix)
        return Token(span, (code, ptx(code.virtual)) if both else (code,))

    def flag(self, start: int) -> Token:
        """An nvcc flag. One that names no target gives an empty token."""
        if match := re.compile(gencode.GENCODE).match(self.plain, start):
            span = self.span(*match.span())
            return Token(span, tuple(gencode.paired(match[1] or match[4], match[2] or match[3], span)))
        if match := re.compile(gencode.ARCH_FLAG).match(self.plain, start):
            span = self.span(*match.span())
            if match[1] in _WORDS:
                return Token(span, word=_WORDS[match[1]])
            codes = self.separate_codes
            return Token(
                span, tuple(gencode.paired(match[1], codes, span) if codes else gencode.shorthand(match[1], span))
            )
        match = re.compile(gencode.CODE_FLAG).match(self.plain, start)
        if match and self.has_virtual_arch:
            return Token(self.span(*match.span()))  # read with its -arch
        match = re.compile(gencode.OTHER_FLAG).match(self.typed, start)
        if not match or re.compile(gencode.ANY_TARGET_FLAG).match(self.plain, start):
            span = self.span(start, start + len(self.plain[start:].split()[0]))
            raise ArchselError(
                "bad-gencode", "cannot read this flag", "write -gencode=arch=compute_86,code=sm_86", span
            )
        span = self.span(*match.span())
        self.notes.append(note("skipped-flag", f"skipped {quoted(span.word)}, which names no target"))
        return Token(span)


def _unknown(word: str, span: Span) -> ArchselError:
    shown = quoted(span.word)
    if word.startswith("gfx"):
        return ArchselError("amd-target", f"{shown} is an AMD GPU", "ROCm builds read PYTORCH_ROCM_ARCH", span)
    if re.fullmatch(r"(sm_|compute_)?(failed|nvidia-smi|no|unable|n/a)", word):
        message = f"{shown} looks like the start of an error from nvidia-smi"
        return ArchselError("unknown-token", message, "run nvidia-smi: a driver/library mismatch is usual", span)
    if re.fullmatch(r"cu(da)?-?[0-9.]+|(9|1[0-9])\.[0-9]\.[0-9]+", word):
        return toolkit_version_error(span)
    if word in ("+", "ptx"):
        return ArchselError("unknown-token", f"{shown} stands alone", "write it as in 8.6+PTX", span)
    if word.startswith("${") or word.startswith("$("):
        return ArchselError("unknown-token", f"{shown} is a variable that nothing expanded", "check its quoting", span)
    generic = "write a capability (8.6, 9.0a, 8.6+PTX), a generation (Ampere), All or Auto"
    if near := re.fullmatch(r"([0-9]{1,2})[._]([0-9])[0._-]*([af]?)(.{0,4})", word):
        help = f"did you mean {near[1]}.{near[2]}{near[3]}{'+PTX' if 'p' in near[4] else ''}?"
    else:
        help = did_you_mean(word, _SPELLINGS, f"{generic}; a product name goes to --gpu")
    return ArchselError("unknown-token", f"{shown} is not an architecture", help, span)


def toolkit_version_error(span: Span) -> ArchselError:
    return ArchselError(
        "toolkit-version",
        f"{quoted(span.word)} is a CUDA toolkit version, not a compute capability",
        "write the GPU's capability (8.6 for an RTX 3090) or Auto; a toolkit version goes to --cuda",
        span,
    )
