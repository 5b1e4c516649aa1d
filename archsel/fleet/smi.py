"""The output of `nvidia-smi --query-gpu=... --format=csv`: any columns, from any number of hosts."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ..cuda import models
from ..cuda.drivers import Driver
from ..cuda.machines import Gpu
from ..diagnostics import ArchselError, Place, note
from ..text import listed, quoted
from .model import Read, Sighting, driver_in, identified

_HEADINGS = {
    "name": ("name", "gpu_name", "model", "gpu"),
    "capability": ("compute_cap", "capability"),
    "driver": ("driver_version", "driver"),
    "node": ("host", "hostname", "node"),
}
_BRAND = r"(?i)(NVIDIA|Tesla|Quadro|GeForce|GRID|TITAN)\b(?!-)"
_HOST_PREFIX = re.compile(r"(?P<host>[A-Za-z][\w.-]*|[0-9.]{7,}): +")  # from pdsh, clush or srun --label
_HOST_LINE = r"(?:==> |#+ *|-+ |=+ )?(?P<host>[\w.@/-]+):?(?: <==| -+| =+)?"
_SUPPLEMENT = r"(?i)sep=.|#.*|[-=]+|WARNING: infoROM.*"


class _Row(NamedTuple):
    name: str = ""
    capability: str = ""
    driver: str = ""
    node: str = ""


def read(source: str, text: str) -> Read:
    """A line that is neither a GPU nor a heading may be a host's error, so it counts as a GPU that is unknown."""
    sightings, titles, columns, host = list[Sighting](), [], None, ""
    for number, prefix, line in _lines(text):
        fields = _fields(line)
        if header := _columns(fields):
            if not columns and not any(sighting.gpu for sighting in sightings):
                titles, sightings = [sighting.text for sighting in sightings], []
            columns = header
            continue
        row = _by_header(fields, columns) if columns and len(fields) == columns[-1] else _by_look(fields)
        gpu, driver = _understood(row.name, row.capability, row.driver)
        if row.driver and not driver and not re.fullmatch(r"\[?N/A\]?|\[.*\]", row.driver):
            help = "save it with a header that says driver_version, and write it as in 535.104.05"
            raise ArchselError(
                "faulty-file", f"{quoted(row.driver)} is no driver version", help, place=Place(source, number)
            )
        if not gpu and not (columns and columns[-1] == 1) and (heading := re.fullmatch(_HOST_LINE, line)):
            host = heading["host"]
        elif gpu or (any(fields) and not re.fullmatch(_SUPPLEMENT, line)):
            sightings.append(
                Sighting(row.node or prefix or host or ("" if gpu else f"{source}:{number}"), line, gpu, driver)
            )
    if not columns and not any(sighting.gpu or re.search(_BRAND, sighting.text) for sighting in sightings):
        help = "name slurm, kubernetes, a fleet file, or the saved output of kubectl, sinfo or nvidia-smi --format=csv"
        raise ArchselError("faulty-file", f"{source} is none of the kinds of file that describe a fleet", help)
    return Read(
        sightings,
        [note("skipped-line", f"passed over {listed(map(quoted, titles))} above the header")] if titles else [],
    )


def reported(output: str) -> list[Sighting]:
    """The GPUs in a job's output, among whatever else srun says."""
    rows = (_by_look(fields) for _, _, line in _lines(output) if len(fields := _fields(line)) in (2, 3))
    return [Sighting("", row.name, *_understood(*row[:3])) for row in rows if row.driver]


def _lines(text: str) -> Iterator[tuple[int, str, str]]:
    for number, line in enumerate(text.replace("\ufeff", "").replace("\xa0", " ").splitlines(), 1):
        prefix = _HOST_PREFIX.match(line) if ": " in line and not line.startswith("WARNING") else None
        if line := line[prefix.end() if prefix else 0 :].strip():
            yield number, prefix["host"] if prefix else "", line


def _fields(line: str) -> tuple[str, ...]:
    delimiter = next((each for each in "\t;|" if each in line), ",")
    quoted_fields = (
        next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)) if '"' in line else None
    )
    fields = [field.strip() for field in quoted_fields or line.split(delimiter)]
    while len(fields) > 1 and not fields[-1]:
        fields.pop()
    return tuple(fields)


def _columns(fields: Sequence[str]) -> list[int] | None:
    """For a header: where each part of a row stands, or -1; then the number of columns."""
    if (
        "name" not in (line := ",".join(fields).lower())
        and "cap" not in line
        and "model" not in line
        and "driver" not in line
    ):
        return None
    names = [re.sub(r"[\s-]+", "_", field.lower()) for field in fields]
    places = [next((names.index(word) for word in words if word in names), -1) for words in _HEADINGS.values()]
    return [*places, len(fields)] if max(places[:2]) >= 0 else None


def _by_header(fields: Sequence[str], columns: Sequence[int]) -> _Row:
    return _Row(*(fields[place] if place >= 0 else "" for place in columns[:-1]))


def _by_look(fields: Sequence[str]) -> _Row:
    """With no header. Power in watts can look like a driver, and a performance state such as P4 like a GPU."""
    kinds: dict[str, list[str]] = {}
    for field in fields:
        kinds.setdefault(_look(field), []).append(field)
    name = (kinds.get("brand") or sorted(kinds.get("model", [""]), key=len, reverse=True))[0]
    drivers = kinds.get("driver") or kinds.get("short driver", [])
    numbers = kinds.get("capability", [])
    is_unnamed = not models.only_one(models.candidates(name))
    return _Row(
        name, numbers[0] if len(numbers) == 1 and (is_unnamed or "." in numbers[0]) else "", " or ".join(drivers)
    )


@cache
def _look(field: str) -> str:
    if re.fullmatch(r"[3-9][0-9]{2}\.[0-9]{1,3}\.[0-9]{1,2}", field):
        return "driver"
    if re.fullmatch(r"(3[6-9]|[4-9][0-9])[0-9][.,](?!00)[0-9]{2,3}", field):
        return "short driver"
    if re.fullmatch(r"1?[0-9][.,][0-9]", field):
        return "capability"
    if re.match(_BRAND, field):
        return "brand"
    return (
        "model"
        if re.search("[A-Za-z]", field) and not re.match(r"GPU-|MIG-|P[0-9]$", field) and models.candidates(field)
        else ""
    )


@cache
def _understood(name: str, capability: str, driver: str) -> tuple[Gpu | None, Driver | None]:
    gpu = identified(name, capability)
    return gpu and Gpu(gpu.capability, name), driver_in(driver)
