"""The fleet file, `schema: 1`."""

from __future__ import annotations

import json
import re

from ..config import yamlfile
from ..config.yamlfile import Node
from ..cuda import models
from ..cuda.drivers import parse_driver
from ..cuda.machines import Gpu
from ..cuda.targets import dotted
from ..diagnostics import ArchselError, Diagnostic
from ..spec.gpus import find_gpu
from ..text import printable, quoted
from .model import Fleet, Read, Sighting


def recognises(text: str) -> bool:
    return bool(re.search(r"""(?:^|[{,])\s*["']?(schema|machines)["']?\s*:""", text[:2000], re.M)) or bool(
        re.search(r"^(schema|machines)\s*:", text[: yamlfile.MAX_BYTES], re.M)
    )


def read(source: str, data: bytes) -> Read:
    top = yamlfile.parse(source, data).mapping("the file", ["schema", "machines"], ["schema", "machines"])
    entries = [_entry(node) for node in top["machines"].items("machines")] if top["machines"].value else []
    remarks = [remark for _, notes in entries for remark in notes]
    return Read([sighting for sighting, _ in entries], remarks)


def _entry(node: Node) -> tuple[Sighting, list[Diagnostic]]:
    fields = (
        {"gpu": node} if isinstance(node.value, str) else node.mapping("a machine", ["gpu", "driver", "count"], ["gpu"])
    )
    texts = {
        key: value.text(key) for key, value in fields.items() if value.value not in ("", "null", "~") or key == "gpu"
    }
    name, _, driver = texts["gpu"].partition("@")
    if not re.fullmatch("[1-9][0-9]{0,8}", count := texts.get("count", "1")):
        raise fields["count"].fault(f"count is {quoted(count)}", "write a whole number from 1 up")
    with node.blamed():
        drivers = {parse_driver(text) for text in (driver, texts.get("driver")) if text}
    if len(drivers) > 1:
        raise node.fault("this machine has two drivers", "keep the one after @, or `driver`")
    known = next(iter(drivers), None)
    try:
        gpu, notes = find_gpu(name.strip())
    except ArchselError:
        return Sighting(str(node.place), name, None, known, int(count)), []
    return Sighting("", name, gpu, known, int(count)), [remark.at(node.place) for remark in notes]


def text_of(fleet: Fleet) -> str:
    """A node that is unknown stays in the file, so that it is refused until someone names the model."""
    lines = ["schema: 1", "machines:"]
    for machine, count, _ in fleet.kinds:
        driver = f", driver: {machine.driver_text}" if machine.driver else ""
        lines.append(f"  - {{gpu: {_readable(machine.gpu)}{driver}, count: {count}}}")
    for each in fleet.unknown:
        lines.append(f"  - {{gpu: unknown, count: {each.gpus}}}  # {printable(f'{each.node}: {each.text}')[:200]}")
    return "\n".join(lines) + "\n"


def _readable(gpu: Gpu) -> str:
    """Its name, if that reads back as the same capability."""
    model = models.only_one(models.candidates(gpu.name))
    if not model or model.capability != gpu.capability or "@" in gpu.name:
        return dotted(gpu.capability)
    return gpu.name if re.fullmatch(r"\w[\w .-]*", gpu.name, re.ASCII) else json.dumps(gpu.name)
