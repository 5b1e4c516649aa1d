"""What a toolkit must do for a front's arguments, on this machine or the named ones."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from ..cuda import catalog, coverage
from ..cuda.drivers import Driver, for_code, parse_driver
from ..cuda.machines import Detection, Machine
from ..cuda.targets import Toolkit
from ..diagnostics import ArchselError, Diagnostic
from ..host import gpus
from ..host.environment import SPEC_VARIABLES
from ..plan.choice import Needs
from ..plan.plan import Plan, with_notes
from .plans import Selection, chosen_spec, named_machines, plan_for, unserved

_TOOLKIT_ERRORS = ("unsupported-target", "unsupported-gpu", "empty-plan", "preset-lacks-toolkit")


class Planner:
    """A selection's plan for any toolkit. The spec is read, and the GPUs are asked, only once."""

    def __init__(self, selection: Selection, driver: Sequence[str]) -> None:
        self._selection = selection
        self.spec = chosen_spec(selection)
        self.named, self._notes = named_machines(selection, list(driver))
        self.driver = None
        if driver:
            from .machines import given_driver  # the table of products is slow to load

            self.driver = given_driver(list(driver))
        self.is_auto = self.named is None and any(token.word == "Auto" for token in self.spec.tokens)

    @cached_property
    def detection(self) -> Detection:
        """This machine's GPUs. Where no target hangs on them only nvidia-smi is asked, since the others are slow."""
        if self.is_auto or (self.named is None and self.spec.source in SPEC_VARIABLES):
            return gpus.detect()
        if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
            return Detection(())
        try:
            return gpus.from_nvidia_smi()
        except gpus.CouldNotAskError:
            return Detection(())

    @cached_property
    def here(self) -> list[Machine]:
        return machines_of(self.detection, self.driver)

    @cached_property
    def machines(self) -> list[Machine]:
        """The named ones; else those here. A spec that leaves out a GPU here is for other machines and drivers."""
        if self.named is not None:
            return self.named
        if self.here and not self.is_auto:
            with suppress(ArchselError):  # a word such as All has no targets until there is a toolkit
                targets = self._plan(None).targets
                return [machine for machine in self.here if coverage.chosen(targets, machine.capability)]
        return self.here

    def plan(self, toolkit: Toolkit, notes: Sequence[Diagnostic] = ()) -> Plan:
        plan = self._plan(toolkit)
        return with_notes(plan, [*notes, *self._notes, *plan.notes, *unserved(plan, self.named or ())])

    def needs(self) -> Needs:
        return Needs(drivers=[self.driver] if self.driver else [], spec=self._objection).serving(self.machines)

    def _plan(self, toolkit: Toolkit | None) -> Plan:
        return plan_for(self.spec, self._selection, toolkit, self.detection if self.named is None else self.named)

    def _objection(self, toolkit: Toolkit) -> str:
        try:
            targets = self._plan(toolkit).targets
        except ArchselError as error:
            if error.code not in _TOOLKIT_ERRORS:
                raise
            return "cannot build the spec"
        for machine in self.machines:
            pick = coverage.chosen(targets, machine.capability)
            if pick and pick.is_ptx and machine.driver and not machine.driver.meets(for_code(True, toolkit.release)):
                return f"writes PTX that is too new for {machine.driver}"
        return ""


def machines_of(found: Detection, given: Driver | None) -> list[Machine]:
    driver = given or (parse_driver(found.driver) if found.driver else None)
    if found.gpus and not given and (not driver or driver.cuda[0] < catalog.NEWEST[0]):
        with suppress(gpus.CouldNotAskError):  # NVIDIA's compatibility package may lift it to a newer major
            cuda, _ = gpus.start_driver()
            driver = Driver(cuda, found.driver) if cuda else driver
    return [Machine(gpu, driver, seen=True) for gpu in found.gpus]
