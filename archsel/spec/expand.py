"""What each token stands for: numbers as they are, names and keywords as their members."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..cuda import catalog, coverage
from ..cuda.targets import Arch, Detection, Gpu, Target, Toolkit, machine_code, ptx
from ..diagnostics import ArchselError, Diagnostic, Span, warning
from .grammar import Spec, Token, parse, toolkit_version_error

MAX_PRESETS = 100  # presets that name each other could otherwise multiply without end


class Host(NamedTuple):
    """The outside world, asked only when a token needs it. Without a part, the token is refused."""

    toolkit: Toolkit | None
    preset: Callable[[str, Span, Toolkit | None, str], tuple[Spec, str]] | None = None
    detect: Callable[[], Detection] | None = None
    manual: tuple[str, str] | None = None  # CUDA_ARCH_BIN and CUDA_ARCH_PTX
    fallback: str = "All"
    folder: str = ""  # where relative preset paths start


class Request(NamedTuple):
    """Targets that stand or fall together: at least one must be buildable."""

    span: Span
    targets: tuple[Target, ...]
    word: str = ""  # the name or keyword that they are members of
    gpu: Gpu | None = None


class Expander:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.notes: list[Diagnostic] = []
        self._within: list[str] = []
        self._presets_read = 0

    def requests(self, spec: Spec) -> Iterator[Request]:
        self.notes += spec.notes
        seen = set()
        for token in spec.tokens:
            if (meaning := (token.word or token.span.word, token.plus_ptx)) in seen:
                continue  # a repeat adds only work
            seen.add(meaning)
            if token.word in self._within:
                raise ArchselError("circular-spec", f"{token.word} leads back to itself", "", token.span)
            self._within.append(token.word)
            requests = self._expand(token, spec.dialect)
            self._within.pop()
            yield from requests

    def _expand(self, token: Token, dialect: str) -> list[Request]:
        if token.targets:
            for target in token.targets:
                check_exists(target, self.host.toolkit, token.span)
            return [Request(token.span, token.targets)]
        if token.word == "Manual":
            return self._manual(token)
        if token.word == "Auto":
            return self._auto(token, dialect)
        targets = self._preset(token) if token.word.startswith("preset:") else self._members(token, dialect)
        if token.plus_ptx and (dialect == "caffe2" or not any(target.is_ptx for target in targets)):
            targets += _ptx_for(targets, every=dialect == "caffe2")
        return [Request(token.span, tuple(dict.fromkeys(targets)), token.word)]

    def _preset(self, token: Token) -> list[Target]:
        host = self.host
        if not host.preset:
            raise _not_here(token)
        self._presets_read += 1
        if self._presets_read > MAX_PRESETS:
            raise ArchselError("too-large", f"the spec leads to more than {MAX_PRESETS} presets")
        spec, folder = host.preset(token.word.removeprefix("preset:"), token.span, host.toolkit, host.folder)
        self.host = host._replace(folder=folder)
        targets = [target for request in self.requests(spec) for target in request.targets]
        self.host = host
        return targets

    def _members(self, token: Token, dialect: str) -> list[Target]:
        caffe2 = dialect == "caffe2"
        numbers: Sequence[int]
        if token.word in catalog.GENERATIONS:
            numbers = (catalog.CAFFE2_GENERATIONS if caffe2 else catalog.GENERATIONS)[token.word]
            top = None if caffe2 or "+" in token.word else numbers[-1]
        elif not self.host.toolkit:
            raise needs_toolkit(token.word, token.span)
        else:
            numbers = self.host.toolkit.plain
            top = min(number for number in numbers if number // 10 == numbers[-1] // 10)
            if token.word == "Common":
                numbers = [number for number in numbers if number in catalog.COMMON] or numbers
                top = numbers[-1]
            elif token.word == "all-major":
                numbers = [number for number in numbers if number % 10 == 0 or number == numbers[0]]
            elif caffe2:
                numbers, top = [number for number in numbers if number not in catalog.TEGRA | {37}], None
        return [machine_code(Arch(number)) for number in numbers] + ([ptx(Arch(top))] if top else [])

    def _manual(self, token: Token) -> list[Request]:
        if not self.host.manual:
            raise _not_here(token)
        real, virtual = (
            list(self.requests(parse(text, name, None, "caffe2")))
            for name, text in zip(("CUDA_ARCH_BIN", "CUDA_ARCH_PTX"), self.host.manual, strict=True)
        )
        if not real and not virtual:
            message = "Manual needs CUDA_ARCH_BIN or CUDA_ARCH_PTX, and both are empty"
            raise ArchselError("empty-manual", message, 'set CUDA_ARCH_BIN, as in "8.0 8.6"', token.span)
        if token.plus_ptx or not virtual:
            virtual += real
        return real + [request._replace(targets=tuple(_ptx_for(request.targets, every=True))) for request in virtual]

    def _auto(self, token: Token, dialect: str) -> list[Request]:
        if not self.host.detect:
            raise _not_here(token)
        found = self.host.detect()
        if not found.gpus:
            return self._fall_back(token, found.why_none, dialect)
        gpus = sorted({gpu.capability: gpu for gpu in found.gpus}.values())
        requests = []
        for gpu in gpus:
            targets = [self._target_for(gpu)]
            wants_ptx = dialect == "torch" or token.plus_ptx
            if wants_ptx and (gpu == gpus[-1] or dialect == "caffe2"):
                targets.append(ptx(targets[0].arch))
            requests.append(Request(token.span, tuple(dict.fromkeys(targets)), "Auto", gpu))
        return requests

    def _target_for(self, gpu: Gpu) -> Target:
        toolkit = self.host.toolkit
        own = machine_code(catalog.renumbered(Arch(gpu.capability), toolkit))
        if not toolkit or own.arch in toolkit.archs:
            return own
        options = [make(Arch(number)) for number in toolkit.plain for make in (machine_code, ptx)]
        closest = coverage.chosen(options, gpu.capability)
        if closest:
            releases = catalog.releases_building(own.arch)
            help = f"use {catalog.release_range(releases) if releases else 'a newer toolkit'} to build for it directly"
            self.notes.append(warning("gpu-newer", f"{gpu} is newer than {toolkit}, so it gets {closest}", help))
        return closest or own

    def _fall_back(self, token: Token, why: str, dialect: str) -> list[Request]:
        fallback = (
            parse(self.host.fallback, "fallback", None, dialect) if self.host.fallback.lower() != "none" else None
        )
        help = "name the targets (8.6, Ampere), or the GPUs with --gpu"
        if not fallback or fallback.blank:
            raise ArchselError("no-gpu", f"Auto has nothing to build for: {why}", help)
        self.notes.append(warning("auto-fallback", f"Auto falls back to {self.host.fallback}: {why}", help))
        return list(self.requests(fallback))


def _ptx_for(targets: Sequence[Target], every: bool) -> list[Target]:
    return [ptx(target.virtual) for target in (targets if every else [max(targets)])]


def _not_here(token: Token) -> ArchselError:
    return ArchselError("not-allowed-here", f"{token.word} cannot be used here", "name the targets", token.span)


def needs_toolkit(word: str, span: Span) -> ArchselError:
    return ArchselError(
        "no-nvcc",
        f"{word} depends on the toolkit, and no nvcc was found",
        "pass --cuda X.Y or --nvcc PATH, or name the targets; `archsel detect` shows where it looked",
        span,
    )


def check_exists(target: Target, toolkit: Toolkit | None, span: Span) -> None:
    """Refuses what no toolkit could ever build."""
    for arch in (target.arch, target.virtual):
        if arch not in catalog.ARCHS and not (toolkit and arch in toolkit.archs):
            raise unknown_arch(arch, span)
    (number, _), (base, suffix) = target.arch, target.virtual
    if suffix == "a":
        legal = target.arch == target.virtual
    elif suffix == "f":
        legal = coverage.runs_on(ptx(target.virtual), number)
    else:
        legal = base <= number
    if not legal:
        message = f"{target} cannot be compiled from compute_{target.virtual}"
        raise ArchselError("bad-gencode", message, f"write {target.arch.dotted}", span)


def unknown_arch(arch: Arch, span: Span) -> ArchselError:
    version = divmod(arch.number, 10)
    if Arch(arch.number) in catalog.ARCHS:
        first = min(known for known in catalog.ARCHS if known.suffix == arch.suffix)
        help = f"the suffix {arch.suffix} starts at {first.dotted}; write {Arch(arch.number).dotted}"
    elif not arch.suffix and (version in catalog.RELEASES or version == (12, 7)):
        return toolkit_version_error(span)
    else:
        nearest = sorted(catalog.CAPABILITIES, key=lambda number: abs(number - arch.number))[:3]
        help = f"the nearest are {catalog.capability_list(sorted(nearest))}; a product name goes to --gpu"
    return ArchselError("unknown-target", f"no known toolkit has an architecture {arch.dotted}", help, span)
