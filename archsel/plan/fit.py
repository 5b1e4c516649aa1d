"""Fits what a spec asks for to the toolkit and the project's limits."""

from __future__ import annotations

from collections.abc import Iterable

from ..cuda import catalog, coverage
from ..cuda.targets import Arch, Target, Toolkit, dotted, machine_code, names, ptx, version_text
from ..diagnostics import ArchselError, Diagnostic, Span, note, warning
from ..spec.expand import Expander, Host, Request
from ..spec.grammar import Spec

Picks = dict[Target, tuple[str, ...]]  # each target, and the tokens that asked for it

_FAMILY_FROM_OTHER_MAJOR = (13, 1)


def resolve(
    spec: Spec, host: Host, *, minimum: int = 0, lenient: bool = False, drop_unsupported: bool = False
) -> tuple[Picks, list[Diagnostic]]:
    """`lenient` is for a project's own list, which is cut to fit; a user's tokens must each yield something."""
    expander = Expander(host)
    toolkit, notes = host.toolkit, expander.notes
    picks: Picks = {}
    refusals = []
    for asked in expander.requests(spec):
        request = asked._replace(targets=tuple(catalog.renumbered_target(target, toolkit) for target in asked.targets))
        if request != asked and not lenient and not request.word:
            notes.append(_thor_warning(request, toolkit))
        kept = [target for target in request.targets if target.arch.number >= minimum and builds(toolkit, target)]
        cut = [target for target in request.targets if target not in kept]
        if cut and not (kept and request.word) and (request.gpu or not lenient):
            refusal = _refusal(request, cut, toolkit, minimum)
            if refusal.code == "below-minimum" and request.gpu:
                refusals.append(refusal)  # the project has ruled this GPU out; it may still serve the others
            elif not drop_unsupported:
                raise _comma_at(request.span, notes) or refusal
            notes.append(warning("dropped-target", f"dropped: {refusal.diagnostic.message}", "", request.span))
        elif cut:
            notes += _cut_notes(request, cut, toolkit, minimum)
        if not request.gpu:
            for target in cut:
                if target.is_ptx and (moved := nearest_ptx(target, toolkit, minimum)):
                    notes.append(note("moved-ptx", f"{target} from {request.span.word} became {moved}"))
                    kept.append(moved)
        for target in kept:
            add(picks, target, [f"Auto: {request.gpu}" if request.gpu else request.span.word])
    if not picks:
        raise refusals[0] if refusals else _nothing_left(spec, toolkit, minimum)
    return picks, notes


def add(picks: Picks, target: Target, askers: Iterable[str]) -> None:
    picks[target] = tuple(dict.fromkeys([*picks.get(target, ()), *askers]))


def builds(toolkit: Toolkit | None, target: Target) -> bool:
    """With no toolkit to ask, anything is taken to build."""
    if not toolkit:
        return True
    (number, suffix), base = target.arch, target.virtual.number
    if base > number or (suffix == "f" and base // 10 != number // 10 and toolkit.release < _FAMILY_FROM_OTHER_MAJOR):
        return False
    return target.arch in toolkit.archs and target.virtual in toolkit.archs


def nearest_ptx(cut: Target, toolkit: Toolkit | None, minimum: int) -> Target | None:
    """Plain PTX at the highest buildable capability up to the cut one's, else at the lowest above it."""
    allowed = [number for number in (toolkit.plain if toolkit else catalog.CAPABILITIES) if number >= minimum]
    number = max((number for number in allowed if number <= cut.arch.number), default=min(allowed, default=None))
    return ptx(Arch(number)) if number else None


def preferring(picks: Picks, preferred: list[Arch], toolkit: Toolkit | None) -> tuple[Picks, list[Diagnostic]]:
    """Upgrades plain machine code to the first preferred form of its number that the toolkit builds."""
    upgrades: dict[Target, Target] = {}
    for arch in preferred:
        upgrade = catalog.renumbered_target(machine_code(arch), toolkit)
        plain = machine_code(Arch(upgrade.arch.number))
        if plain in picks and builds(toolkit, upgrade):
            upgrades.setdefault(plain, upgrade)
    result: Picks = {}
    for target, askers in picks.items():
        add(result, upgrades.get(target, target), askers)
    notes = []
    for plain, upgrade in upgrades.items():
        notes.append(note("preferred", f"{plain} became {upgrade}, which the project prefers"))
        lost = sorted(coverage.served([plain]) - coverage.served_natively(result))
        if lost:
            message = f"preferring {upgrade} leaves no machine code for {catalog.capability_list(lost)}"
            notes.append(warning("prefer-loses-gpu", message, f"add {dotted(lost[0])}, or prefer the f form"))
    return result, notes


def deduplicated(picks: Picks) -> tuple[Picks, list[Diagnostic]]:
    """Sorted, with one image for each meaning."""
    result: Picks = {}
    notes = []
    for target in sorted(picks):
        number, suffix = target.arch
        # nvcc refuses 10.0 beside 10.0f, and the driver has no use for one image compiled twice.
        rivals = {(number, suffix), (number, suffix or "f")}
        winner = target if target.is_ptx else max(t for t in picks if not t.is_ptx and t.arch in rivals)
        if winner != target:
            message = f"{target} from {picks[target][0]} gave way to {winner} from {picks[winner][0]}"
            notes.append(note("merged-target", f"{message}, which runs on the same GPUs"))
        add(result, winner, picks[target])
    return dict(sorted(result.items())), notes


def narrow_ptx_warnings(targets: Iterable[Target]) -> list[Diagnostic]:
    virtual = [target.arch for target in targets if target.is_ptx]
    return [
        warning(
            "narrow-ptx",
            f"compute_{arch} reaches nothing {'newer' if arch.suffix == 'a' else 'outside its family'}",
            f"add compute_{arch.number} for future GPUs",
        )
        for arch in virtual
        if arch.suffix and not any(not other.suffix and other.number <= arch.number for other in virtual)
    ]


def _thor_warning(request: Request, toolkit: Toolkit | None) -> Diagnostic:
    message = f"read {request.span.word} as Jetson Thor, which {toolkit} calls {request.targets[0].arch.dotted}"
    return warning("thor-renumbered", message, "if you meant the toolkit's version, that goes to --cuda", request.span)


def _cut_notes(request: Request, cut: list[Target], toolkit: Toolkit | None, minimum: int) -> list[Diagnostic]:
    low = [target for target in cut if target.arch.number < minimum]
    reasons = {f"the minimum is {dotted(minimum)}": low, f"{toolkit} cannot build it": [t for t in cut if t not in low]}
    return [
        note("cut-target", f"cut {names(targets)} from {request.span.word}: {reason}")
        for reason, targets in reasons.items()
        if targets
    ]


def _refusal(request: Request, cut: list[Target], toolkit: Toolkit | None, minimum: int) -> ArchselError:
    first = cut[0]
    what = f"the GPU {request.gpu}" if request.gpu else request.word or catalog.label(first.arch)
    if all(target.arch.number < minimum for target in cut):
        message = f"{what} is below this project's minimum of {dotted(minimum)}"
        return ArchselError("below-minimum", message, f"use {dotted(minimum)} or higher", request.span)
    if first.virtual != first.arch.virtual:
        what += f" from {first.virtual.dotted}"
    wanted = [target for target in cut if target.arch.number >= minimum]
    releases = [
        v for v, kit in catalog.TOOLKITS.items() if any(builds(kit, catalog.renumbered_target(t, kit)) for t in wanted)
    ]
    use = f"use {catalog.release_range(releases)}, " if releases else ""
    if request.gpu:
        return ArchselError("unsupported-gpu", f"{toolkit} cannot build for {what}", f"{use}or name the targets")
    help = f"{use}remove it, or pass --drop-unsupported"
    if toolkit and request.span.word == version_text(toolkit.release):
        help += "\nif you meant the toolkit's version: a spec holds GPU capabilities, such as 8.6"
    return ArchselError("unsupported-target", f"{toolkit} cannot build {what}", help, request.span)


def _comma_at(token: Span, notes: list[Diagnostic]) -> ArchselError | None:
    """When half of 8,6 is refused, the comma is the likelier mistake."""
    for code, _, message, help, span, _ in notes:
        if (
            code == "decimal-comma"
            and span
            and span.text == token.text
            and token.start - span.start in range(len(span.word))
        ):
            return ArchselError(code, message, help, span)
    return None


def _nothing_left(spec: Spec, toolkit: Toolkit | None, minimum: int) -> ArchselError:
    limits = [*([str(toolkit)] if toolkit else []), *([f"a minimum of {dotted(minimum)}"] if minimum else [])]
    whole = spec.tokens[0].span._replace(start=0, end=None)
    message = f"nothing is left to build with {' and '.join(limits)}"
    return ArchselError("empty-plan", message, "name other targets, or use another toolkit", whole)
