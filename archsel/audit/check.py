"""Will a spec run on these GPUs?"""

from __future__ import annotations

from typing import Any, NamedTuple

from ..cuda import catalog, coverage, drivers
from ..cuda.drivers import Driver
from ..cuda.targets import Arch, Gpu, Pair, Target, dotted, names
from ..diagnostics import Diagnostic, one_of, warning
from ..plan.formats import table
from ..plan.plan import Plan
from ..selection.plans import GpusArgument, make_plan
from ..spec.grammar import SpecArgument, as_text
from .audience import KEYWORDS, audience, rebuild_advice

LEVELS = ("jit", "native")


class GpuVerdict(NamedTuple):
    capability: str
    name: str
    verdict: str
    target: str | None
    reason: str | None
    fix: str | None  # a spec that would run natively
    lowest_driver: str | None


class CheckReport:
    """True when every GPU reaches the level. `str` gives the table, and `to_dict` the JSON document."""

    def __init__(
        self, plan: Plan, gpus: tuple[Gpu, ...], driver: Driver | None, level: str, notes: list[Diagnostic]
    ) -> None:
        self._plan, self._driver, self._level = plan, driver, level
        self._rows = [("GPU", "verdict", "image", "")]
        self.gpus = tuple(self._judge(gpu, notes) for gpu in gpus)
        self.ok = all(coverage.meets(gpu.verdict, level) for gpu in self.gpus)
        self.notes = tuple(dict.fromkeys([*plan.notes, *notes]))

    def _judge(self, gpu: Gpu, notes: list[Diagnostic]) -> GpuVerdict:
        plan, driver = self._plan, self._driver
        release = plan.toolkit.release if plan.toolkit else None
        verdict, target, reason = coverage.judge(
            (coverage.Image(t, release) for t in plan.targets), gpu.capability, driver
        )
        lowest, fix, remarks = None, None, [reason]
        if target and release:
            lowest, remark = _lowest_driver(target, release, gpu)
            remarks = [] if driver else [remark]
        if target and driver and (first := _first_release(gpu)) and driver.cuda < first:
            message = f"{gpu} came with driver {catalog.RELEASES[first].driver}, so {driver} may not know it"
            notes.append(warning("old-driver", message))
        if verdict != "native":
            fix, toolkits = rebuild_advice(plan.targets, gpu, driver)
            if not coverage.meets(verdict, self._level):
                remarks.append(f'build "{fix}" with {toolkits}')
        self._rows.append((str(gpu), verdict, str(target or "-"), "; ".join(filter(None, remarks))))
        return GpuVerdict(
            dotted(gpu.capability), gpu.name, verdict, target and str(target), reason or None, fix, lowest
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "ok": self.ok,
            "targets": list(map(str, self._plan.targets)),
            "gpus": [gpu._asdict() for gpu in self.gpus],
            "notes": [note.to_dict() for note in self.notes],
        }

    def __str__(self) -> str:
        built = f"{names(self._plan.targets)} from {self._plan.toolkit or 'an unknown toolkit'}"
        return f"{built}{f', on {self._driver}' if self._driver else ''}\n{table(self._rows)}"

    def __bool__(self) -> bool:
        return self.ok


def _first_release(gpu: Gpu) -> Pair | None:
    """The CUDA that came with this GPU. Jetson numbers its drivers differently, so Tegra has no answer."""
    releases = [] if gpu.capability in catalog.TEGRA else catalog.releases_building(Arch(gpu.capability))
    return releases[0] if releases and releases[0] > min(catalog.RELEASES) else None


def _lowest_driver(target: Target, release: Pair, gpu: Gpu) -> tuple[str, str]:
    for_code, first = drivers.lowest(target.is_ptx, release), _first_release(gpu)
    if first and for_code[0].isdigit() and drivers.parse_driver(for_code).cuda < first:
        for_gpu = str(catalog.RELEASES[first].driver)
        return for_gpu, f"needs driver {for_gpu} or newer for this GPU; the code needs {for_code}"
    return for_code, f"needs driver {for_code} or newer"


def check(spec: SpecArgument, gpus: GpusArgument, driver: object, level: str, selection: dict[str, Any]) -> CheckReport:
    level = one_of(level, LEVELS, "level")
    notes: list[Diagnostic] = []
    named = "auto" if gpus is None else as_text(gpus)
    keyword = any(name.strip().lower() in KEYWORDS for name in named.split(";"))
    plan = make_plan(spec, gpus=None if keyword else gpus, **selection)
    judged = audience(named, driver, notes)
    if judged.driver and not plan.toolkit:
        notes.append(
            warning("unknown-driver", "the driver was not checked, since the toolkit is unknown", "pass --cuda X.Y")
        )
    return CheckReport(plan, judged.gpus, judged.driver, level, notes)
