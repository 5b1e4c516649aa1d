"""What a toolkit must do for a front's arguments, on this machine or the named ones."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ..cuda import catalog, coverage
from ..cuda.drivers import Driver, parse_driver
from ..cuda.machines import Detection, Machine
from ..cuda.targets import Toolkit
from ..diagnostics import ArchselError, Diagnostic
from ..host import gpus
from ..plan.choice import Needs
from ..plan.plan import Plan, with_notes
from .plans import Selection, chosen_spec, named_machines, plan_for, unserved

_TOOLKIT_ERRORS = ("unsupported-target", "unsupported-gpu", "empty-plan", "preset-lacks-toolkit")


class Planner:
    """A selection's plan for any toolkit. The spec is read, and the GPUs are asked, only once."""

    def __init__(self, selection: Selection, driver: Sequence[str]) -> None:
        self._selection, self._spec = selection, chosen_spec(selection)
        self._named, self._notes = named_machines(selection, list(driver))
        self._driver = None
        if driver:
            from .machines import given_driver  # the table of products is slow to load

            self._driver, notes = given_driver(list(driver))
            self._notes = list(dict.fromkeys([*notes, *self._notes]))
        is_auto = self._named is None and any(token.word == "Auto" for token in self._spec.tokens)
        self._here = gpus.detect() if is_auto else None

    def plan(self, toolkit: Toolkit, notes: Sequence[Diagnostic] = ()) -> Plan:
        plan = plan_for(self._spec, self._selection, toolkit, self._here or self._named)
        return with_notes(plan, [*notes, *self._notes, *plan.notes, *unserved(plan, self._named or ())])

    def needs(self) -> Needs:
        needs = Needs(drivers=[self._driver] if self._driver else [], spec=self._objection)
        if self._named is not None:
            return needs.serving(self._named)
        return needs.serving(machines_of(self._here or self._served_here(), self._driver))

    def _objection(self, toolkit: Toolkit) -> str:
        try:
            plan_for(self._spec, self._selection, toolkit, self._here or self._named)
        except ArchselError as error:
            if error.code not in _TOOLKIT_ERRORS:
                raise
            return "cannot build the spec"
        return ""

    def _served_here(self) -> Detection:
        """A spec that leaves out this machine's GPUs is for other machines, and their drivers."""
        try:
            found = gpus.from_nvidia_smi()  # the other ways of asking would slow every build that has no GPU
        except gpus.CouldNotAskError:
            return Detection(())
        with suppress(ArchselError):  # a word such as All has no targets until there is a toolkit
            targets = plan_for(self._spec, self._selection, None, found).targets
            return found._replace(gpus=tuple(gpu for gpu in found.gpus if coverage.chosen(targets, gpu.capability)))
        return found


def machines_of(found: Detection, given: Driver | None) -> list[Machine]:
    driver = given or (parse_driver(found.driver) if found.driver else None)
    if found.gpus and not given and (not driver or driver.cuda[0] < catalog.NEWEST[0]):
        with suppress(gpus.CouldNotAskError):  # NVIDIA's compatibility package may lift it to a newer major
            cuda, _ = gpus.start_driver()
            driver = Driver(cuda, found.driver) if cuda else driver
    return [Machine(gpu, driver, seen=True) for gpu in found.gpus]
