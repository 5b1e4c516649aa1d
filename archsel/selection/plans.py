"""Gathers the host's facts and resolves a spec against them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from ..cuda import versions
from ..cuda.targets import Arch, Detection, Toolkit, version_text
from ..diagnostics import ArchselError, Diagnostic, Span, warning
from ..host import environment
from ..host import nvcc as nvcc_finder
from ..host.nvcc import PathArgument
from ..plan.fit import narrow_ptx_warnings, preferring, resolve
from ..plan.plan import Plan
from ..spec.expand import Expander, Host
from ..spec.grammar import Spec, SpecArgument, as_text, parse, parse_minimum

GpusArgument = str | float | Iterable[str | float] | None


def make_plan(
    spec: SpecArgument = None,
    *,
    default: SpecArgument = None,
    variable: str | None = None,
    minimum: str | float | None = None,
    prefer: SpecArgument = None,
    dialect: str | None = None,
    cuda: object = None,
    nvcc: PathArgument | None = None,
    gpus: GpusArgument = None,
    fallback: str | None = "All",
    drop_unsupported: bool = False,
) -> Plan:
    """`select`, but its warnings stay in the plan's notes."""
    chosen = environment.choose_spec(spec, variable, default, dialect)
    notes = environment.surprises(chosen)
    toolkit = find_toolkit(cuda, nvcc, notes)
    stand_in = _named_gpus(gpus, notes)
    detect = cache(lambda: stand_in or _detect_gpus())
    host = Host(toolkit, load_preset, detect, environment.manual(), fallback or "none")
    picks, remarks = resolve(
        chosen,
        host,
        minimum=parse_minimum(minimum),
        lenient=chosen.source == environment.DEFAULT,
        drop_unsupported=drop_unsupported,
    )
    picks, upgrades = preferring(picks, _preferred(prefer, toolkit), toolkit)
    if not toolkit:
        notes.append(
            warning("no-nvcc", "no nvcc was found, so the targets are unchecked", "pass --cuda X.Y or --nvcc PATH")
        )
    return Plan(picks, [*notes, *remarks, *upgrades, *narrow_ptx_warnings(sorted(picks))], toolkit, chosen.source)


def find_toolkit(cuda: object, nvcc: PathArgument | None, notes: list[Diagnostic]) -> Toolkit | None:
    if cuda and not nvcc:
        return versions.catalog_toolkit(cuda, notes)
    found = nvcc_finder.find(nvcc)
    if not found:
        return None
    toolkit, _ = nvcc_finder.ask(found)
    if cuda and (wanted := versions.parse_cuda(cuda)) != toolkit.release:
        message = f"--cuda says {version_text(wanted)}, but {toolkit.nvcc} is {toolkit}"
        raise ArchselError("bad-argument", message, "drop --cuda, or point --nvcc at that toolkit")
    return toolkit


def _named_gpus(gpus: GpusArgument, notes: list[Diagnostic]) -> Detection | None:
    if gpus is None:
        return None
    if not (names := as_text(gpus)):
        return Detection((), "no GPU was named")
    from ..cuda.products import find_gpus

    return Detection(find_gpus(names, notes))


def load_preset(name: str, span: Span, toolkit: Toolkit | None, folder: str) -> tuple[Spec, str]:
    from ..config.preset import spec_for  # YAML is slow to import

    return spec_for(name, span, toolkit, folder)


def _detect_gpus() -> Detection:
    from ..host.gpus import detect  # a spec of plain numbers asks nobody

    return detect()


def _preferred(prefer: SpecArgument, toolkit: Toolkit | None) -> list[Arch]:
    archs = []
    for request in Expander(Host(toolkit)).requests(parse(as_text(prefer), "prefer")):
        if not request.targets[0].arch.suffix:
            raise ArchselError(
                "bad-argument", "prefer takes a and f targets", "write it as in 9.0a 10.0f", request.span
            )
        archs.append(request.targets[0].arch)
    return archs
