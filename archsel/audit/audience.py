"""The GPUs and the driver that a report is about, and the advice that both reports give."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..cuda import catalog, coverage, products
from ..cuda.drivers import Driver, parse_driver
from ..cuda.targets import Gpu, Target
from ..diagnostics import ArchselError, Diagnostic, warning
from ..plan.formats import spec_text

_EVERY_GPU, _THIS_MACHINE = ("all",), ("auto", "native")
KEYWORDS = _EVERY_GPU + _THIS_MACHINE


class Audience(NamedTuple):
    gpus: tuple[Gpu, ...]
    driver: Driver | None


def audience(names: str, driver: object, notes: list[Diagnostic]) -> Audience:
    """`names` may include "all", and "auto" for this machine's GPUs, which brings its driver along."""
    named = parse_driver(driver) if driver else None
    gpus: list[Gpu] = []
    for name in filter(str.strip, names.split(";")):
        if name.strip().lower() in _EVERY_GPU:
            gpus += products.every_gpu()
        elif name.strip().lower() in _THIS_MACHINE:
            here = _this_machine(named, notes)
            gpus, named = [*gpus, *here.gpus], here.driver
        else:
            gpus += products.find_gpus(name, notes)
    return Audience(tuple(dict.fromkeys(gpus)) or products.find_gpus("", notes), named)


def _this_machine(driver: Driver | None, notes: list[Diagnostic]) -> Audience:
    from ..host import gpus  # starts processes, which a named GPU never needs

    found = gpus.detect()
    if not found.gpus:
        raise ArchselError("no-gpu", f"there is nothing to judge: {found.why_none}", "name the GPUs with --gpu")
    try:
        return Audience(found.gpus, driver or Driver(gpus.driver_cuda(), found.driver))
    except gpus.CouldNotAskError as error:
        if not found.driver:
            notes.append(warning("unknown-driver", f"the driver was not checked: {error}", "pass --driver"))
        return Audience(found.gpus, parse_driver(found.driver) if found.driver else None)


def rebuild_advice(targets: Collection[Target], gpu: Gpu, driver: Driver | None) -> tuple[str, str]:
    """The spec that runs natively on this GPU too, and the toolkits to build it with."""
    fixed, releases = coverage.rebuilt(targets, gpu.capability, driver)
    toolkits = catalog.release_range(releases) if releases else "a toolkit that knows this GPU"
    if driver and releases and not driver.loads(False, releases[0]):
        toolkits += ", on a newer driver"
    return spec_text(fixed), toolkits
