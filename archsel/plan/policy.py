"""The one function that builds a plan, from a spec and a project's policy."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..cuda import catalog, coverage
from ..cuda.targets import Arch, Target, Toolkit, dotted, machine_code, ptx
from ..diagnostics import ArchselError, Diagnostic, Span, note, warning
from ..spec.expand import Host, Request, expand
from ..spec.grammar import Spec
from .fit import Floor, fit
from .picks import Origin, Picks, derived, gathered
from .plan import Plan

PTX_RULES = ("highest", "all", "none")
_BULK_WORDS = ("All", "all-major", "Common", "preset:")


class Policy(NamedTuple):
    floor: Floor = Floor()
    prefer: Spec | None = None
    ptx: str | None = None  # one of PTX_RULES
    lenient: bool = False  # the spec is the project's own list
    drop_unsupported: bool = False


def build_plan(spec: Spec, host: Host, policy: Policy) -> Plan:
    expansion = expand(spec, host)
    picks, cuts = _fitted(spec, expansion.requests, expansion.notes, host.toolkit, policy)
    picks = _with_ptx(picks, policy.ptx)
    picks, upgrades = _preferring(picks, _preferred(policy.prefer, host.toolkit), host.toolkit)
    notes = [*expansion.notes, *cuts, *upgrades, *_narrow_ptx_warnings(picks)]
    return Plan(picks, notes, host.toolkit, spec.source, expansion.files)


def _fitted(
    spec: Spec, requests: Sequence[Request], doubts: Sequence[Diagnostic], toolkit: Toolkit | None, policy: Policy
) -> tuple[Picks, list[Diagnostic]]:
    pairs, notes, ruled_out = [], [], []
    for request in requests:
        targets, remarks, refusal = fit(request, toolkit, policy.floor, policy.lenient)
        if refusal and request.gpu and refusal.code == "below-minimum":
            ruled_out.append(refusal)  # the project has ruled this GPU out; it may still serve the others
        elif refusal and not policy.drop_unsupported:
            raise _split_capability(request.span, doubts) or refusal
        if refusal:
            notes.append(warning("dropped-target", f"dropped: {refusal.diagnostic.message}", "", request.span))
        notes += remarks
        pairs += [(target, [_origin(request, target)]) for target in targets]
    if not pairs:
        raise ruled_out[0] if ruled_out else _nothing_left(spec, toolkit, policy.floor.capability)
    return gathered(pairs), notes


def _origin(request: Request, target: Target) -> Origin:
    if request.gpu:
        return Origin(f"Auto: {request.gpu}", gpu=request.gpu.capability)
    alone = target in request.targets and all(other.is_ptx for other in request.targets)
    return Origin(request.span.word, request.word.startswith(_BULK_WORDS), alone)


def _split_capability(token: Span, doubts: Iterable[Diagnostic]) -> ArchselError | None:
    """When half of 8,6 is refused, the comma is the likelier mistake."""
    for doubt in doubts:
        span = doubt.span
        if (
            doubt.code == "decimal-comma"
            and span
            and span.text == token.text
            and span.start <= token.start < (span.end or 0)
        ):
            return ArchselError("decimal-comma", doubt.message, doubt.help, span)
    return None


def _nothing_left(spec: Spec, toolkit: Toolkit | None, minimum: int) -> ArchselError:
    limits = [str(toolkit) if toolkit else "", f"a minimum of {dotted(minimum)}" if minimum else ""]
    whole = spec.tokens[0].span._replace(start=0, end=None)
    message = f"nothing is left to build with {' and '.join(filter(None, limits))}"
    return ArchselError("empty-plan", message, "name other targets, or use another toolkit", whole)


def _with_ptx(picks: Picks, rule: str | None) -> Picks:
    if not rule:
        return picks
    native = {arch.number for target in picks if not target.is_ptx for arch in (target.arch, target.virtual)}
    # A capability that has only PTX keeps it.
    kept = [t for t in picks if not t.is_ptx or t.arch.number not in native]
    numbers = sorted({target.arch.number for target in kept})
    wanted = {"highest": numbers[-1:], "all": numbers, "none": []}[rule]
    added = [(ptx(Arch(t.arch.number)), derived(picks[t])) for t in kept if t.arch.number in wanted]
    return gathered([*((target, picks[target]) for target in kept), *added])


def _preferred(prefer: Spec | None, toolkit: Toolkit | None) -> list[Target]:
    requests = expand(prefer, Host(toolkit)).requests if prefer else ()
    for request in requests:
        if not request.targets[0].arch.suffix:
            raise ArchselError(
                "bad-argument", "prefer takes a and f targets", "write it as in 9.0a 10.0f", request.span
            )
    return [
        catalog.renumbered_target(target, toolkit)
        for request in requests
        for target in [machine_code(request.targets[0].arch), *request.targets[1:2]]
    ]


def _preferring(picks: Picks, preferred: list[Target], toolkit: Toolkit | None) -> tuple[Picks, list[Diagnostic]]:
    """Upgrades a plain target to the first preferred form of its number that the toolkit builds."""
    upgrades: dict[Target, Target] = {}
    for upgrade in preferred:
        plain = (ptx if upgrade.is_ptx else machine_code)(Arch(upgrade.arch.number))
        if plain in picks and catalog.builds(toolkit, upgrade) and _serves_found_gpus(upgrade, picks[plain]):
            upgrades.setdefault(plain, upgrade)
    result = gathered((upgrades.get(target, target), origins) for target, origins in picks.items())
    notes = []
    for plain, upgrade in upgrades.items():
        notes.append(note("preferred", f"{plain} became {upgrade}, which the project prefers"))
        if not plain.is_ptx and (lost := sorted(coverage.served([plain]) - coverage.served_natively(result))):
            message = f"preferring {upgrade} leaves no machine code for {catalog.capability_list(lost)}"
            notes.append(warning("prefer-loses-gpu", message, f"add {dotted(lost[0])}, or prefer the f form"))
    return result, notes


def _serves_found_gpus(target: Target, origins: Iterable[Origin]) -> bool:
    """Whether it runs on each GPU that Auto found. One that is newer than the toolkit has another's number."""
    return all(coverage.runs_on(target, origin.gpu) for origin in origins if origin.gpu)


def _narrow_ptx_warnings(targets: Iterable[Target]) -> list[Diagnostic]:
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
