"""What each token stands for: numbers as they are, names and keywords as their members."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ..cuda import catalog, coverage
from ..cuda.machines import Detection, Gpu
from ..cuda.targets import Arch, Target, Toolkit, machine_code, ptx
from ..diagnostics import ArchselError, Cure, Diagnostic, Span, warning
from .grammar import Spec, Token, parse
from .numbers import check_exists

MAX_PRESETS = 100  # presets that name each other could otherwise multiply without end


class Loaded(NamedTuple):
    """A preset's list for one toolkit."""

    spec: Spec
    file: str  # its real path, which tells one preset from another
    folder: str  # where the presets that it names start


class Host(NamedTuple):
    """The outside world, asked only when a token needs it. Without a part, the token is refused."""

    toolkit: Toolkit | None
    preset: Callable[[str, Span, Toolkit | None, str], Loaded] | None = None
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


class Expansion(NamedTuple):
    requests: Sequence[Request]
    notes: Sequence[Diagnostic] = ()
    files: Sequence[str] = ()  # the presets that were read

    @property
    def targets(self) -> list[Target]:
        return [target for request in self.requests for target in request.targets]


def expand(spec: Spec, host: Host, within: tuple[str, ...] = ()) -> Expansion:
    """`within` holds the keywords and preset files that led to this spec."""
    parts, presets = [Expansion((), spec.notes)], 0
    distinct = {(token.word or token.span.word, token.plus_ptx): token for token in reversed(spec.tokens)}
    for token in sorted(distinct.values(), key=lambda token: token.span.start):  # a repeat adds only work
        parts.append(_token(token, spec.dialect, host, within))
        presets += len(parts[-1].files)
        if presets > MAX_PRESETS:
            raise _too_many_presets()
    return _joined(parts)


def _joined(parts: Sequence[Expansion]) -> Expansion:
    return Expansion(
        [request for part in parts for request in part.requests],
        [remark for part in parts for remark in part.notes],
        [file for part in parts for file in part.files],
    )


def _token(token: Token, dialect: str, host: Host, within: tuple[str, ...]) -> Expansion:
    for target in token.targets:
        check_exists(target, host.toolkit, token.span)
    if token.targets:
        return Expansion([Request(token.span, token.targets)])
    if token.word == "Manual":
        return _manual(token, host, _entered("Manual", token, within))
    if token.word == "Auto":
        return _auto(token, dialect, host, _entered("Auto", token, within))
    if token.word.startswith("preset:"):
        return _preset(token, dialect, host, within)
    return Expansion([_group(token, _members(token, dialect, host.toolkit), dialect)])


def _entered(name: str, token: Token, within: tuple[str, ...]) -> tuple[str, ...]:
    if name in within:
        raise ArchselError("circular-spec", f"{token.word} leads back to itself", "", token.span)
    return (*within, name)


def _group(token: Token, targets: list[Target], dialect: str) -> Request:
    if token.plus_ptx and dialect == "caffe2":
        targets = [*targets, *_ptx_for(targets)]
    elif token.plus_ptx and not any(target.is_ptx for target in targets):
        targets = [*targets, *_ptx_for([max(targets)])]
    return Request(token.span, tuple(dict.fromkeys(targets)), token.word)


def _preset(token: Token, dialect: str, host: Host, within: tuple[str, ...]) -> Expansion:
    if not host.preset:
        raise _not_here(token)
    if len(within) >= MAX_PRESETS:
        raise _too_many_presets()
    loaded = host.preset(token.word.removeprefix("preset:"), token.span, host.toolkit, host.folder)
    inner = expand(loaded.spec, host._replace(folder=loaded.folder), _entered(loaded.file, token, within))
    # A preset is cut to fit as one list, but a GPU that Auto found must be served, here as anywhere.
    for_gpus = [request for request in inner.requests if request.gpu]
    listed = [target for request in inner.requests if not request.gpu for target in request.targets]
    requests = [_group(token, listed, dialect), *for_gpus] if listed else for_gpus
    return Expansion(requests, inner.notes, [loaded.file, *inner.files])


def _members(token: Token, dialect: str, toolkit: Toolkit | None) -> list[Target]:
    caffe2 = dialect == "caffe2"
    numbers: Sequence[int]
    if token.word in catalog.GENERATIONS:
        numbers = (catalog.CAFFE2_GENERATIONS if caffe2 else catalog.GENERATIONS)[token.word]
        top = None if caffe2 or "+" in token.word else numbers[-1]
    elif not toolkit:
        raise needs_toolkit(token.word, token.span)
    else:
        numbers = toolkit.plain
        top = min(number for number in numbers if number // 10 == numbers[-1] // 10)
        if token.word == "Common":
            numbers = [number for number in numbers if number in catalog.COMMON] or numbers
            top = numbers[-1]
        elif token.word == "all-major":
            numbers = [number for number in numbers if number % 10 == 0 or number == numbers[0]]
        elif caffe2:
            numbers, top = [number for number in numbers if number not in catalog.TEGRA | {37}], None
    return [machine_code(Arch(number)) for number in numbers] + ([ptx(Arch(top))] if top else [])


def _manual(token: Token, host: Host, within: tuple[str, ...]) -> Expansion:
    if not host.manual:
        raise _not_here(token)
    real = expand(parse(host.manual[0], "CUDA_ARCH_BIN", None, "caffe2"), host, within)
    virtual = expand(parse(host.manual[1], "CUDA_ARCH_PTX", None, "caffe2"), host, within)
    if not real.requests and not virtual.requests:
        message = "Manual needs CUDA_ARCH_BIN or CUDA_ARCH_PTX, and both are empty"
        raise ArchselError("empty-manual", message, 'set CUDA_ARCH_BIN, as in "8.0 8.6"', token.span)
    wanting_ptx = [*virtual.requests, *(real.requests if token.plus_ptx or not virtual.requests else ())]
    as_ptx = [request._replace(targets=_ptx_for(request.targets)) for request in wanting_ptx]
    return _joined([real, virtual._replace(requests=as_ptx)])


def _auto(token: Token, dialect: str, host: Host, within: tuple[str, ...]) -> Expansion:
    if not host.detect:
        raise _not_here(token)
    found = host.detect()
    if not found.gpus:
        return _fallback(found.why_none, dialect, host, within)
    gpus = sorted({gpu.capability: gpu for gpu in found.gpus}.values())
    parts = []
    for gpu in gpus:
        target, notes = _target_for(gpu, host.toolkit)
        targets = [target]
        if (dialect == "torch" or token.plus_ptx) and (gpu == gpus[-1] or dialect == "caffe2"):
            targets.append(ptx(target.arch))
        parts.append(Expansion([Request(token.span, tuple(dict.fromkeys(targets)), "Auto", gpu)], notes))
    return _joined(parts)


def _target_for(gpu: Gpu, toolkit: Toolkit | None) -> tuple[Target, list[Diagnostic]]:
    own = machine_code(catalog.renumbered(Arch(gpu.capability), toolkit))
    if not toolkit or own.arch in toolkit.archs:
        return own, []
    numbers = [number for number in toolkit.plain if number not in catalog.APART]
    closest = coverage.chosen(
        [make(Arch(number)) for number in numbers for make in (machine_code, ptx)], gpu.capability
    )
    if not closest:
        return own, []
    releases = catalog.releases_building(own.arch)
    help = f"use {catalog.release_range(releases) if releases else 'a newer toolkit'} to build for it directly"
    return closest, [warning("gpu-newer", f"{gpu} is newer than {toolkit}, so it gets {closest}", help)]


def _fallback(why: str, dialect: str, host: Host, within: tuple[str, ...]) -> Expansion:
    fallback = parse("" if host.fallback.lower() == "none" else host.fallback, "fallback", None, dialect)
    help = ("name the targets (8.6, Ampere)", Cure.GPU)
    if fallback.blank:
        raise ArchselError("no-gpu", f"Auto has nothing to build for: {why}", help)
    fell_back = warning("auto-fallback", f"Auto falls back to {host.fallback}: {why}", help)
    return _joined([Expansion((), [fell_back]), expand(fallback, host, within)])


def _ptx_for(targets: Iterable[Target]) -> tuple[Target, ...]:
    return tuple(ptx(target.virtual) for target in targets)


def _too_many_presets() -> ArchselError:
    return ArchselError("too-large", f"the spec leads to more than {MAX_PRESETS} presets")


def _not_here(token: Token) -> ArchselError:
    return ArchselError("not-allowed-here", f"{token.word} cannot be used here", "name the targets", token.span)


def needs_toolkit(word: str, span: Span) -> ArchselError:
    help = ("name the targets", Cure.CUDA, Cure.NVCC)
    return ArchselError("no-nvcc", f"{word} depends on the toolkit, and none is known", help, span)
