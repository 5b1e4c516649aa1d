"""The machines that a command is about: named ones, a fleet's, or this one."""

from __future__ import annotations

from collections.abc import Sequence

from ..cuda.drivers import Driver, parse_driver
from ..cuda.machines import Machine
from ..diagnostics import ArchselError, Cure, note, warning
from ..host import environment, gpus
from ..spec.gpus import Machines, driver_doubts, every_machine, parse_machines
from ..spec.numbers import SpecArgument, as_text
from ..text import listed


def find_machines(names: SpecArgument, driver: object = None, fleet: Sequence[str] = ()) -> Machines:
    """With no names and no fleet, this machine's. `driver` serves those that have none."""
    given = given_driver(driver)
    text = as_text(names) if names is not None or fleet else "auto"
    machines, remarks = parse_machines(text, given, _keyword) if text or not fleet else ([], [])
    if given:
        remarks = [remark for remark in remarks if remark.code != "unknown-driver"]
    elif here := next((machine.driver for machine in machines if machine.seen), None):
        machines = [machine._replace(driver=machine.driver or here) for machine in machines]  # as if plugged in here
    if fleet:
        of_fleet, more = fleet_machines(fleet, given)
        machines, remarks = list(dict.fromkeys([*of_fleet, *machines])), [*remarks, *more]
    return machines, [*remarks, *driver_doubts(machines)]


def fleet_machines(sources: Sequence[str], driver: Driver | None) -> Machines:
    from ..fleet.sources import load_whole  # YAML and JSON are slow to import

    fleet = load_whole(sources)
    return [machine._replace(driver=machine.driver or driver) for machine in fleet.machines], fleet.notes


def given_driver(value: object) -> Driver | None:
    """The one driver that was named, if any. The command line gives a list, since an option can be repeated."""
    values = value if isinstance(value, list) else [value]
    drivers = list(dict.fromkeys(parse_driver(each) for each in values if each))
    if len(drivers) > 1:
        message = f"{listed(drivers)} were named, and nothing says which GPU has which"
        raise ArchselError("several-drivers", message, "give each GPU its own, as in --gpu V100@535 --gpu H100@580")
    return drivers[0] if drivers else None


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
    driver = Driver(cuda, found.driver) if cuda else None
    if found.driver and not cuda:
        driver = parse_driver(found.driver)
    return [Machine(gpu, driver, True, fault, *environment.jit_bans()) for gpu in dict.fromkeys(found.gpus)], notes
