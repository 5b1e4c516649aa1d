"""The grammar: text becomes a Spec of tokens. Nothing here knows of a toolkit.

    spec     ::= {token | separator}
    token    ::= (target | word | preset) ["+PTX"] | pair | flag
    target   ::= ["sm_" | "compute_"] number ["(" number ")"] ["-real" | "-virtual"]
    number   ::= 8.6 | 86 | 8 | 8.6.0, perhaps with "a" or "f"
    pair     ::= "(" major "," minor ")"
    word     ::= a generation, such as "Ampere+Tegra" | "All" | "all-major" | "Common" | "Auto" | "native" | "Manual"
    preset   ::= "preset:" (name | path | quoted path)
    flag     ::= one of nvcc's; see gencode.py

Spaces, commas, semicolons, brackets and quotes separate. Case makes no difference, and nor does a closing full stop.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ..cuda import catalog
from ..cuda.machines import Gpu
from ..cuda.targets import Arch, Target, dotted, machine_code, ptx
from ..diagnostics import ArchselError, Cure, Diagnostic, Remedy, Span, did_you_mean, note, one_of, warning
from ..text import quoted
from . import gencode, options
from .numbers import NUMBER, PAIR, arch_of, split_capabilities, toolkit_version_error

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

_START = r"[^\s;,\[\]]"
_WORD = r"""[^\s;,\[\]+]+
    (?: \s* \( [^),]{0,20} \) )?        # 8.6(8.0)
    (?: \s* \+ \s* (?:tegra|tesla) )?
    | \+                                # a stray one, to be refused"""
_PLUS_PTX = r"(?: [\s;,]* (?:\+\s*)? ptx (?![^\s;,\]+]) )*"
_TARGET = rf"""(?: (?P<prefix>sm|compute) [_-]? )?
    (?P<arch>{NUMBER})
    (?: \( (?P<virtual>{NUMBER}) \) )?
    (?: - (?P<kind>real|virtual) )?"""
_RANGE = r"(?:sm_?)?(?:[0-9]{1,2}\.[0-9]|[0-9]{2,3})[af]?(?:-|\.\.+|:)(?:sm_?)?(?:[0-9]{1,2}\.[0-9]|[0-9]{2,3})[af]?"
_PRESET = r"""(?i:preset:) \s* (?!\s) (?:
      " (?P<double>[^"]+) "
    | ' (?P<single>[^']+) '
    | (?P<bare> (?: (?!preset:) [^;,"'\n] )+? (?i:\.ya?ml)   # a path may hold spaces as far as its .yaml
              | [^\s;,"']+? )
      (?= (?i:\+ptx) | \\?; | [\s,"'] | \.?$ )
    )"""


class Token(NamedTuple):
    """Either `targets` that were written out, or a `word`: a generation, a keyword or "preset:NAME"."""

    span: Span
    targets: tuple[Target, ...] = ()
    word: str = ""
    plus_ptx: bool = False
    remark: Diagnostic | None = None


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
        dialect = "cmake" if "-" in text and re.search(r"(?i)[0-9][af]?-(real|virtual)\b", text) else native_dialect
    reader = _Reader(text, source, one_of(dialect, DIALECTS, "dialect"))
    tokens = list(reader.tokens())
    notes = list(split_capabilities([token.span for token in tokens]))
    notes += [token.remark for token in tokens if token.remark]
    meant = tuple(token for token in tokens if token.targets or token.word)
    return Spec(source, reader.dialect, meant, tuple(notes))


def _match(pattern: str, text: str, start: int) -> re.Match[str] | None:
    return re.compile(pattern, re.VERBOSE).match(text, start)  # compiled on first use, since start-up counts


class _Reader:
    """Holds the text thrice, with the same offsets: as the user gave it, `typed` in ASCII, and `plain` to match."""

    def __init__(self, text: str, source: str, dialect: str) -> None:
        self.whole = Span(source, text)
        self.dialect = dialect
        self.typed = text.translate(_TO_ASCII)
        self.plain = self.typed.translate(_TO_PLAIN)
        if self.plain.rstrip().endswith("."):
            self.plain = " ".join(self.plain.rsplit(".", 1))

    @cached_property
    def has_target_flags(self) -> bool:
        return bool(re.search(gencode.ANY_TARGET_FLAG, self.plain))

    @cached_property
    def has_virtual_arch(self) -> bool:
        return bool(re.search(gencode.VIRTUAL_ARCH_FLAG, self.plain))

    @cached_property
    def separate_codes(self) -> str:
        """What the -code flags name, each once."""
        lists = re.findall(gencode.CODE_FLAG, self.plain, re.VERBOSE)
        names = (name for codes in lists for name in gencode.listed(codes) or [codes])
        return ",".join(dict.fromkeys(names))

    def span(self, start: int, end: int) -> Span:
        return self.whole._replace(start=start, end=end)

    def tokens(self) -> Iterator[Token]:
        position = 0
        while first := re.compile(_START).search(self.plain, position):
            token = self.token(first.start())
            assert token.span.end
            position = token.span.end
            yield token

    def token(self, start: int) -> Token:
        if self.plain.startswith(("-", "arch", "code"), start) and self.has_target_flags:
            return self.target_flag(start) or self.other_flag(start)
        if self.plain.startswith("preset:", start):
            return self.preset(start)
        if self.plain.startswith("(", start) and (pair := _match(PAIR, self.plain, start)):
            return Token(self.span(*pair.span()), (machine_code(Arch(int(pair["major"] + pair["minor"]))),))
        return self.word(start)

    def with_ptx(self, start: int, end: int) -> tuple[Span, bool]:
        tail = _match(_PLUS_PTX, self.plain, end)
        assert tail
        return self.span(start, tail.end()), bool(tail[0])

    def preset(self, start: int) -> Token:
        match = _match(_PRESET, self.typed, start)
        if not match:
            span = self.span(start, start + len("preset:"))
            raise ArchselError(
                "unknown-token", "preset: needs a name", Remedy.of("choose one of these", ["archsel", "presets"]), span
            )
        span, plus_ptx = self.with_ptx(*match.span())
        first, last = match.span(match.lastgroup or 0)
        return Token(span, word=f"preset:{self.whole.text[first:last]}", plus_ptx=plus_ptx)

    def word(self, start: int) -> Token:
        match = _match(_WORD, self.plain, start)
        assert match
        word = "".join(match[0].split())
        span, plus_ptx = self.with_ptx(*match.span())
        if word in _WORDS:
            return Token(span, word=_WORDS[word], plus_ptx=plus_ptx)
        target = re.fullmatch(_TARGET, word, re.VERBOSE)
        if not target:
            raise _unknown(word, self.span(*match.span()))
        prefix, kind = target["prefix"], target["kind"]
        code = machine_code(arch_of(target["arch"]), arch_of(target["virtual"]) if target["virtual"] else None)
        if prefix == "compute" or kind == "virtual":
            if prefix == "sm" or kind == "real" or target["virtual"]:
                raise ArchselError("unknown-token", f"{quoted(word)} is both machine code and PTX alone", "", span)
            return Token(span, (ptx(code.arch),))
        both = plus_ptx or (self.dialect == "cmake" and not prefix and not kind)
        return Token(span, (code, ptx(code.virtual)) if both else (code,))

    def target_flag(self, start: int) -> Token | None:
        for pattern in gencode.GENCODES:
            if match := _match(pattern, self.plain, start):
                span = self.span(*match.span())
                return Token(span, tuple(gencode.paired(match["arch"], match["codes"], span)))
        if match := _match(gencode.ARCH_FLAG, self.plain, start):
            span, arch, codes = self.span(*match.span()), match["arch"], self.separate_codes
            if arch in _WORDS:
                return Token(span, word=_WORDS[arch])
            return Token(span, tuple(gencode.paired(arch, codes, span) if codes else gencode.shorthand(arch, span)))
        if (match := _match(gencode.CODE_FLAG, self.plain, start)) and self.has_virtual_arch:
            return Token(self.span(*match.span()))  # read with its -arch
        return None

    def other_flag(self, start: int) -> Token:
        """A flag's separate value must go with it, or the 8 of `--threads 8` would be read as 8.0."""
        match = _match(gencode.OTHER_FLAG, self.typed, start)
        if not match or _match(gencode.ANY_TARGET_FLAG, self.plain, start):
            span = self.span(start, start + len(self.plain[start:].split()[0]))
            raise ArchselError(
                "bad-gencode", "cannot read this flag", "write -gencode=arch=compute_86,code=sm_86", span
            )
        span, flag = self.span(*match.span()), match["flag"]
        following = _match(gencode.NEXT_WORD, self.typed, match.end())
        if following and not match["value"] and not options.is_switch(flag):
            value = following["word"].strip("\"'")
            if options.takes_value(flag.lstrip("-")):
                span = self.span(start, following.end())
            elif value and not value.lower().startswith(("-", "arch=", "code=")):
                span = self.span(start, following.end())
                if _could_name_targets(value):
                    message = f"{quoted(value)} may be a target, or the value of the unknown flag {quoted(flag)}"
                    raise ArchselError("skipped-flag", message, "remove the flag, or join its value with =", span)
                message = f"skipped {quoted(value)} as the value of the unknown flag {quoted(flag)}"
                return Token(span, remark=warning("skipped-flag", message, "if it is a target, put it first", span))
        return Token(span, remark=note("skipped-flag", f"skipped {quoted(span.word)}, which names no target"))


def _could_name_targets(text: str) -> bool:
    """Whether any word of it reads as a target, a keyword or a preset."""
    for word in re.split(r"[\s;,+\[\]]+", text.lower()):
        word = word.removesuffix(".")
        target = re.fullmatch(_TARGET, word, re.VERBOSE)
        if word in _WORDS or word.startswith("preset:") or (target and arch_of(target["arch"]) in catalog.ARCHS):
            return True
    return False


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
    if word.startswith(("${", "$(")):
        return ArchselError("unknown-token", f"{shown} is a variable that nothing expanded", "check its quoting", span)
    if re.fullmatch(_RANGE, word):
        help = 'list each capability, as in "7.5 8.0 8.6 9.0", or write All and set a minimum'
        return ArchselError("unknown-token", f"{shown} is a range, which a spec cannot say", help, span)
    if product := _product(span):
        ways = (f"write {dotted(product.capability)}", Cure.GPU)
        return ArchselError(
            "unknown-token", f"{product.name} is a product, and a spec takes its capability", ways, span
        )
    if near := re.fullmatch(r"(?P<major>[0-9]{1,2})[._](?P<minor>[0-9])[0._-]*(?P<suffix>[af]?)(?P<rest>.{0,4})", word):
        guess = f"did you mean {near['major']}.{near['minor']}{near['suffix']}{'+PTX' if 'p' in near['rest'] else ''}?"
    else:
        guess = did_you_mean(word, _SPELLINGS, "")
    ways = ("write a capability (8.6, 9.0a, 8.6+PTX) or a generation (Ampere)", Cure.GPU)
    return ArchselError("unknown-token", f"{shown} is not an architecture", guess or ways, span)


def _product(span: Span) -> Gpu | None:
    """One that starts at this word, as RTX 4090 does."""
    from ..cuda import models  # only a mistake pays for the table

    words = re.split("[;,]", span.text[span.start : span.start + models.MAX_LENGTH])[0].split()
    names = (" ".join(words[:length]) for length in (4, 3, 2, 1))
    found = (models.only_one(models.candidates(name)) for name in names if not models.strange_words(name))
    return next(filter(None, found), None)
