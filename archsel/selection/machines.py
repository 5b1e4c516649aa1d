"""The machines that a command is about: named ones, a fleet's, or this one."""

from __future__ import annotations

from ..cuda.drivers import Driver, parse_driver
from ..cuda.machines import Machine
from ..diagnostics import ArchselError, Cure, Diagnostic, note, warning
from ..host import environment, gpus
from ..spec.gpus import Machines, driver_doubts, every_machine, parse_machines
from ..spec.numbers import SpecArgument, as_text


def find_machines(names: SpecArgument, driver: object = None) -> Machines:
    """With no names, this machine's."""
    given, notes = _driver(driver)
    machines, remarks = parse_machines("auto" if names is None else as_text(names), given, _keyword)
    if given:
        remarks = [remark for remark in remarks if remark.code != "unknown-driver"]
    elif here := next((machine.driver for machine in machines if machine.seen), None):
        machines = [machine._replace(driver=machine.driver or here) for machine in machines]  # as if plugged in here
    return machines, [*notes, *remarks, *driver_doubts(machines)]


def _driver(value: object) -> tuple[Driver | None, list[Diagnostic]]:
    """The command line gives a list, since an option can be repeated."""
    drivers = [parse_driver(each) for each in (value if isinstance(value, list) else [value]) if each]
    if len(set(drivers)) < 2:
        return next(iter(drivers), None), []
    help = "give each GPU its own, as in V100@535"
    return drivers[-1], [warning("several-drivers", f"several drivers were named, and {drivers[-1]} won", help)]


def _keyword(word: str) -> Machines | None:
    return this_machine() if word in ("auto", "native") else every_machine(word)


def this_machine() -> Machines:
    found = gpus.detect()
    if not found.gpus:
        raise ArchselError(
            "no-gpu", f"there is nothing to judge: {found.why_none}", ("run it on the GPU's machine", Cure.GPU)
        )
    notes, fault = [], ""
    try:
        cuda, fault = gpus.start_driver()
    except gpus.CouldNotAskError as error:
        cuda = None
        remark = note if found.driver else warning
        notes.append(remark("unknown-driver", f"the driver could not be started to check it: {error}", [Cure.DRIVER]))
    driver = Driver(cuda, found.driver) if cuda else parse_driver(found.driver) if found.driver else None
    return [Machine(gpu, driver, True, fault, *environment.jit_bans()) for gpu in dict.fromkeys(found.gpus)], notes
