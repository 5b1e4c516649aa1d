"""Fits one request to the toolkit and the project's limits."""

from __future__ import annotations

from typing import NamedTuple

from ..cuda import catalog
from ..cuda.catalog import builds
from ..cuda.targets import Arch, Target, Toolkit, dotted, ptx, version_text
from ..diagnostics import ArchselError, Cure, Diagnostic, note, warning
from ..spec.expand import Request
from ..text import names


class Floor(NamedTuple):
    """The lowest capability that a project supports."""

    capability: int = 0
    variable: str | None = None  # the project's own, which is a way round a list that was meant for other projects


class Fit(NamedTuple):
    targets: list[Target]
    notes: list[Diagnostic]
    refusal: ArchselError | None  # set when what was cut was not archsel's to cut


def fit(asked: Request, toolkit: Toolkit | None, floor: Floor, lenient: bool) -> Fit:
    """`lenient` is for a project's own list, which is cut to fit; a user's tokens must each yield something."""
    request = asked._replace(targets=tuple(catalog.renumbered_target(target, toolkit) for target in asked.targets))
    notes = [_thor_warning(request, toolkit)] if request != asked and not lenient and not request.word else []
    kept = [target for target in request.targets if _passes(target, toolkit, floor)]
    cut = [target for target in request.targets if target not in kept]
    if not cut:
        return Fit(kept, notes, None)
    stand_ins = {} if request.gpu else {target: _stand_in(target, toolkit, floor) for target in cut}
    may_cut = (bool(kept and request.word) or lenient) and not request.gpu
    if may_cut:
        notes += _cut_notes(request, cut, toolkit, floor)
    for target, stand_in in stand_ins.items():
        if stand_in and stand_in.is_ptx:
            notes.append(note("moved-ptx", f"{target} from {request.span.word} became {stand_in}"))
        elif stand_in:
            notes.append(note("cut-target", f"{target} is compiled from compute_{stand_in.virtual} instead"))
    refusal = None if may_cut else _refusal(request, cut, toolkit, floor)
    return Fit([*kept, *filter(None, stand_ins.values())], notes, refusal)


def nearest_ptx(cut: Target, toolkit: Toolkit | None, minimum: int) -> Target | None:
    """Plain PTX at the highest buildable capability up to the cut one's, else at the lowest above it."""
    known = toolkit.plain if toolkit else catalog.CAPABILITIES
    allowed = [number for number in known if number >= minimum and number not in catalog.APART]
    number = max((number for number in allowed if number <= cut.arch.number), default=min(allowed, default=None))
    return ptx(Arch(number)) if number else None


def _passes(target: Target, toolkit: Toolkit | None, floor: Floor) -> bool:
    return not _below(target, floor) and builds(toolkit, target)


def _below(target: Target, floor: Floor) -> bool:
    """The source is compiled as the virtual architecture, so that is what must have the features."""
    return (target.arch if target.virtual == target.arch.virtual else target.virtual).number < floor.capability


def _stand_in(cut: Target, toolkit: Toolkit | None, floor: Floor) -> Target | None:
    if cut.is_ptx:
        return nearest_ptx(cut, toolkit, floor.capability)
    own = cut._replace(virtual=cut.arch.virtual)
    return own if _below(cut, floor) and _passes(own, toolkit, floor) else None


def _thor_warning(request: Request, toolkit: Toolkit | None) -> Diagnostic:
    message = f"read {request.span.word} as Jetson Thor, which {toolkit} calls {request.targets[0].arch.dotted}"
    return warning("thor-renumbered", message, "a spec holds GPU capabilities, not toolkit versions", request.span)


def _cut_notes(request: Request, cut: list[Target], toolkit: Toolkit | None, floor: Floor) -> list[Diagnostic]:
    reasons = {
        f"the minimum is {dotted(floor.capability)}": [target for target in cut if _below(target, floor)],
        f"{toolkit} cannot build it": [target for target in cut if not _below(target, floor)],
    }
    return [
        note("cut-target", f"cut {names(targets)} from {request.span.word}: {reason}")
        for reason, targets in reasons.items()
        if targets
    ]


def _refusal(request: Request, cut: list[Target], toolkit: Toolkit | None, floor: Floor) -> ArchselError:
    first = cut[0]
    what = f"the GPU {request.gpu}" if request.gpu else request.word or catalog.label(first.arch)
    if first.virtual != first.arch.virtual:
        what += f" from {first.virtual.dotted}"
    wanted = [target for target in cut if not _below(target, floor)]
    if not wanted:
        lowest = dotted(floor.capability)
        ways = [f"use {lowest} or higher"]
        if floor.variable and request.span.source not in (floor.variable, "argument"):
            ways.append(f"set {floor.variable}, which this project reads first")
        return ArchselError("below-minimum", f"{what} is below this project's minimum of {lowest}", ways, request.span)
    releases = [
        release
        for release, other in catalog.TOOLKITS.items()
        if any(builds(other, catalog.renumbered_target(target, other)) for target in wanted)
    ]
    use = f"use {catalog.release_range(releases)}" if releases else ""
    if request.gpu:
        return ArchselError("unsupported-gpu", f"{toolkit} cannot build for {what}", [use, "name the targets"])
    message = f"{toolkit} cannot build {what}"
    if toolkit and request.span.word == version_text(toolkit.release):
        message += "; a spec holds GPU capabilities, such as 8.6, and not the toolkit's version"
    return ArchselError("unsupported-target", message, (use, "remove it", Cure.DROP), request.span)
