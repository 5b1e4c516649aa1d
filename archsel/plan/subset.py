"""The part of a plan that one kernel has code for."""

from __future__ import annotations

from ..cuda import catalog, coverage
from ..cuda.targets import Target, Toolkit, names
from ..diagnostics import Diagnostic, note
from ..spec.expand import Expander, Host
from ..spec.grammar import Spec
from .fit import Picks, add, builds, nearest_ptx


def matching(picks: Picks, spec: Spec, toolkit: Toolkit | None) -> Picks:
    requests = Expander(Host(toolkit)).requests(spec)
    entries = [catalog.renumbered_target(target, toolkit) for request in requests for target in request.targets]
    entries = [entry for entry in entries if builds(toolkit, entry)]
    result: Picks = {}
    for target, askers in picks.items():
        usable = [entry for entry in entries if coverage.runs_on(entry, target.arch.number)]
        best = max(usable, key=lambda entry: (not entry.is_ptx, entry.arch.number), default=None)
        if best:
            add(result, best, askers)
            if target.is_ptx and not best.is_ptx and not best.arch.suffix:
                add(result, target, askers)
    return result


def from_floor(picks: Picks, minimum: int, toolkit: Toolkit | None) -> Picks:
    result: Picks = {}
    for target, askers in picks.items():
        if target.virtual.number >= minimum:
            add(result, target, askers)
        elif target.is_ptx and not target.arch.suffix and (raised := nearest_ptx(target, toolkit, minimum)):
            add(result, raised, askers)
        elif not target.is_ptx and target.arch.number >= minimum:
            add(result, target._replace(virtual=target.arch), askers)  # the kernel needs the floor's features
    return result


def losses(before: tuple[Target, ...], after: Picks) -> list[Diagnostic]:
    lost = coverage.served(before) - coverage.served(after)
    slowed = coverage.served_natively(before) - coverage.served_natively(after) - lost
    subset = f"the subset ({names(sorted(after)) or 'empty'})"
    remarks = [("subset-loses-gpu", "does not serve", lost), ("subset-needs-jit", "has only PTX for", slowed)]
    return [
        note(code, f"{subset} {how} {catalog.capability_list(sorted(gpus))}") for code, how, gpus in remarks if gpus
    ]
