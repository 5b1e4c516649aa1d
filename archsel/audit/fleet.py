"""What a fleet holds, and how to build for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..cuda import catalog, coverage, pytorch
from ..cuda.machines import Machine
from ..cuda.targets import dotted, version_text
from ..diagnostics import CHECK_FAILED, UNDETERMINED, Diagnostic, failure, note
from ..fleet.model import Fleet
from ..plan.formats import spec_text
from ..plan.solve import Build, builds_for, fewest_targets, serving
from ..spec.gpus import driver_doubts
from ..text import counted, listed, shortened, table
from .report import Report

_MOST_UNKNOWN = 20


class FleetReport(Report):
    def __init__(self, fleet: Fleet) -> None:
        machines = fleet.machines
        self._fleet, self._builds = fleet, builds_for(machines) if machines else []
        self._whole = next((build for build in self._builds if len(build.machines) == len(machines)), None)
        self._targets = self._whole.targets if self._whole else fewest_targets(m.capability for m in machines)
        torchs = pytorch.builds_for(machines) if machines else []
        still_made = [build for build in torchs if not build.last_torch]
        self._torch = still_made or torchs
        is_complete = not fleet.unknown and not any(remark.code == "not-tested" for remark in fleet.notes)
        super().__init__([*fleet.notes, *driver_doubts(machines), *self._findings()], is_complete)
        self.exit_code = UNDETERMINED if not is_complete else 0 if self.ok else CHECK_FAILED

    def _findings(self) -> Iterator[Diagnostic]:
        machines, unknown = self._fleet.machines, self._fleet.unknown
        served = {machine for build in self._builds for machine in build.machines}
        for machine in (machine for machine in machines if machine not in served):
            why = coverage.unusable(machine) or "archsel knows no toolkit that builds for it and its driver"
            yield failure("unusable-gpu", f"no toolkit serves {machine.gpu}: {why}")
        if len(self._builds) > 1:
            help = f"make the {len(self._builds)} builds above, or upgrade or retire the machines of the first"
            yield failure("no-one-toolkit", "no one toolkit serves every machine", help)
        if unknown:
            message = f"the GPU model of {counted(len(unknown), 'node')} is unknown, so this answer leaves that out"
            yield failure("unknown-node", message, "write a fleet file with --output, and name the model there")
        if blind := [machine.gpu.label for machine in machines if not machine.driver]:
            help = "under Slurm, --probe asks the nodes; a fleet file can name it"
            yield note(
                "unknown-driver", f"the driver of {listed(blind)} is unknown, and is taken to be new enough", help
            )

    def _facts(self) -> dict[str, Any]:
        return {
            "machines": [
                {
                    "name": machine.gpu.name,
                    "capability": dotted(machine.capability),
                    "driver": machine.driver_text,
                    "count": count,
                    "nodes": nodes,
                }
                for machine, count, nodes in self._fleet.kinds
            ],
            "unknown": [{"node": each.node, "text": each.text} for each in self._fleet.unknown],
            "cuda": list(map(version_text, self._whole.releases if self._whole else ())),
            "spec": spec_text(self._targets),
            "torch": [build.name for build in self._torch],
            "last_torch": {build.name: build.last_torch for build in self._torch if build.last_torch},
            "builds": [
                {"spec": spec_text(build.targets), "cuda": list(map(version_text, build.releases))}
                for build in self._builds
            ],
        }

    def _lines(self) -> Iterator[str]:
        rows = [("GPU", "driver", "count", "nodes")]
        rows += [
            (str(m.gpu), m.driver_text or "?", f"{count:,}", listed(nodes, 3)) for m, count, nodes in self._fleet.kinds
        ]
        unknown = self._fleet.unknown
        rows += [
            (f"unknown: {shortened(each.text)}", "", f"{each.gpus:,}", each.node) for each in unknown[:_MOST_UNKNOWN]
        ]
        yield table(rows)
        if len(unknown) > _MOST_UNKNOWN:
            yield f"and {len(unknown) - _MOST_UNKNOWN:,} more that are unknown; the JSON lists all"
        if self._fleet.kinds:
            yield f"\n{table([*self._answer(), ('torch', self._torch_text())])}"

    def _answer(self) -> Iterator[tuple[str, str]]:
        if self._whole:
            yield "spec", spec_text(self._targets)
            yield "toolkit", catalog.release_range(self._whole.releases)
            yield from (("", bound) for bound in _bounds(self._whole))
            return
        for number, build in enumerate(self._builds, 1):
            how = f'"{spec_text(build.targets)}" with {catalog.release_range(build.releases)}'
            yield f"build {number}", f"{how}, for {_named(build.machines)}"

    def _torch_text(self) -> str:
        if not self._torch:
            return "no official build serves every machine"
        if not self._torch[0].last_torch:
            return ", ".join(build.name for build in self._torch)
        ended = [f"{build.name} (up to torch {build.last_torch})" for build in self._torch]
        return f"only {listed(ended, len(ended))}"


def _bounds(build: Build) -> Iterator[str]:
    """The machines to upgrade or retire, for a wider window."""
    windows = {machine: serving(build.targets, machine) for machine in build.machines}
    first, last = build.releases[0], build.releases[-1]
    if first > catalog.OLDEST:
        yield f"no older, for {_named([machine for machine, window in windows.items() if window[0] == first])}"
    if last < catalog.NEWEST:
        yield f"no newer, for {_named([machine for machine, window in windows.items() if window[-1] == last])}"


def _named(machines: Sequence[Machine]) -> str:
    return listed((f"{m.gpu.label} on driver {m.driver_text}" if m.driver else m.gpu.label for m in machines), 8)
