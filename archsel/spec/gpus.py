"""Lists of GPUs as users write them.

list     ::= item {("," | ";" | newline) item}
item     ::= (capability | product | "all" | "auto") ["@" driver]
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from ..cuda import catalog, models, products
from ..cuda.drivers import Driver, parse_driver
from ..cuda.machines import Gpu, Machine
from ..cuda.targets import Arch, dotted
from ..diagnostics import ArchselError, Diagnostic, Span, warning
from .grammar import MAX_LENGTH
from .numbers import parse_number, split_capabilities, unknown_arch

Machines = tuple[list[Machine], list[Diagnostic]]
Keywords = Callable[[str], Machines | None]

_ITEM = r"(?:\([^()\n]{0,80}\)|[^,;\n])+"  # a comma in brackets, as in gpu:t4:2(IDX:0,2), separates nothing
_NOT_A_GPU = r"(?i)name|MIG \S+ +Device +[0-9]+:.*"  # nvidia-smi's header, and the slices that it lists under a GPU


def parse_machines(text: str, driver: Driver | None = None, keywords: Keywords = lambda _: None) -> Machines:
    """`driver` serves the GPUs that have none. `keywords` may answer for an item, such as "auto"."""
    if len(text) > MAX_LENGTH:
        raise ArchselError("too-large", f"the list of GPUs is longer than {MAX_LENGTH:,} characters")
    spans = [Span("gpu", text, *item.span()) for item in re.finditer(_ITEM, text)]
    machines, notes = [], split_capabilities(spans)
    for item in dict.fromkeys(_unquoted(span.word) for span in spans):
        if not item or re.fullmatch(_NOT_A_GPU, item):
            continue
        name, at, own = item.rpartition("@") if "@" in item else (item, "", "")
        found, remarks = keywords(name.strip().lower()) or _named(name.strip())
        given = parse_driver(own) if at else driver
        machines += [machine._replace(driver=given, fault="") if given else machine for machine in found]
        notes += remarks
    if not machines:
        raise ArchselError("unknown-gpu", "the list of GPUs is empty", "name a capability (8.6) or a product (A100)")
    return list(dict.fromkeys(machines)), notes


def every_machine(keyword: str) -> Machines | None:
    return (list(map(Machine, products.every_gpu())), []) if keyword == "all" else None


def find_gpu(name: str) -> tuple[Gpu, list[Diagnostic]]:
    """A capability, or a product, which keeps its name as it was typed."""
    arch = parse_number(name)
    if arch and Arch(arch.number) in catalog.ARCHS:
        return Gpu(arch.number), []
    if arch and "." in name:
        if arch.number // 10 <= catalog.CAPABILITIES[-1] // 10:
            raise unknown_arch(arch, Span("gpu", name))
        message = f"no known GPU has capability {name}; taking it for a future one"
        help = "the CUDA version that nvidia-smi prints is not a capability"
        return Gpu(arch.number), [warning("unknown-gpu", message, help)]
    return Gpu(models.find(name).capability, name), []


def gpu_options(machines: Iterable[Machine]) -> list[str]:
    """The arguments that name these machines again. This machine alone needs none."""
    items = dict.fromkeys("auto" if machine.seen else _item(machine) for machine in machines)
    return [] if list(items) == ["auto"] else [word for item in items for word in ("--gpu", item)]


def _item(machine: Machine) -> str:
    model = models.only_one(models.candidates(machine.gpu.name))
    is_readable = model and model.capability == machine.capability and not re.search("[,;@]", machine.gpu.name)
    name = machine.gpu.name if is_readable else dotted(machine.capability)
    return f"{name}@{machine.driver_text}" if machine.driver else name


def driver_doubts(machines: Iterable[Machine]) -> list[Diagnostic]:
    """Warns of a driver that knows the capability, but came before the product."""
    notes = []
    for machine in machines:
        if machine.driver and not machine.seen and (named := models.candidates(machine.gpu.name)):
            first = products.LATE_PRODUCTS.get(named[0].name)
            if first and machine.driver.branch < parse_driver(first).cuda:
                message = f"driver {first} is the first to list {machine.gpu}, so {machine.driver} may not know it"
                notes.append(warning("old-driver", message))
    return notes


def _named(name: str) -> Machines:
    gpu, notes = find_gpu(name)
    return [Machine(gpu)], notes


def _unquoted(item: str) -> str:
    """Without the brackets and quotes of a list that was pasted from Python or JSON."""
    item = item.strip("\ufeff\"'\u201c\u201d\u2018\u2019 ")
    if item.startswith("[") or ("]" in item and "[" not in item):
        item = item.strip("[]\"' ")
    return item
