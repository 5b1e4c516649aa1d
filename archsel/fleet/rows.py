"""One line of nvidia-smi's CSV. A model is read only from the model's field."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from ..cuda import models
from ..cuda.drivers import Driver
from ..cuda.machines import Gpu
from .model import driver_in, identified, places_of

BRAND = re.compile(r"(?i)(?:GPU [0-9]+: )?(?:NVIDIA|Tesla|Quadro|GeForce|GRID|TITAN)\b(?!-)")

_GPU_HEADINGS = ("gpu_name", "gpu_model", "gpu_type", "gpu", "gpus")
_VAGUE_HEADINGS = ("model", "name")  # nvidia-smi means the GPU's, and an inventory may mean the host's
_NO_MODEL = r"(?i)(?:GPU ?)?[0-9]{1,2}|(?:GPU|MIG)-.*|[0-9a-f]+:[0-9a-f:.]+|yes|true"  # an index, a count or an id
_HEADINGS = (
    ("compute_cap", "capability"),
    ("driver_version", "driver"),
    ("host", "hostname", "node", "name"),
)
_MAY_BE_A_HEADER = re.compile("(?i)name|cap|model|driver")
_LONGEST_LINE = 10_000
_LOOKS = {
    "driver": r"[3-9][0-9]{2}\.[0-9]{1,3}\.[0-9]{1,2}",
    "short driver": r"(3[6-9]|[4-9][0-9])[0-9][.,](?!00)[0-9]{2,3}",
    "capability": r"1?[0-9][.,][0-9]",
    "state": r"P[0-9]|(GPU|MIG)-.*",  # P4 is a GPU too
}


class Columns(NamedTuple):
    gpu_places: tuple[int, ...]  # of those of _GPU_HEADINGS that it has
    vague_places: tuple[int, ...]  # and of _VAGUE_HEADINGS
    places: tuple[int, ...]  # of each of _HEADINGS, or -1
    width: int


class Row(NamedTuple):
    gpu: Gpu | None = None
    driver: Driver | None = None
    node: str = ""
    bad_driver: str = ""


@lru_cache(maxsize=1024)  # a cluster has many rows and few kinds
def read(line: str, columns: Columns | None) -> tuple[Columns | None, Row]:
    """A header, or else a row."""
    if line.count('"') % 2:  # a part of a cell that runs over several lines
        return None, Row()
    fields = _fields(line[:_LONGEST_LINE])
    if _MAY_BE_A_HEADER.search(line) and (header := _columns(fields)):
        return header, Row()
    if columns and line.endswith((",", ";")):  # its last cells are empty
        fields += [""] * (columns.width - len(fields))
    if columns and len(fields) == columns.width > 1:
        capability, driver, node = (fields[place] if place >= 0 else "" for place in columns.places)
        name = _model_in(fields, columns)
        if node == name or _look(node) == "brand":  # Name was the GPU's
            node = ""
    else:
        name, capability, driver, node = _by_look(fields)
    gpu, known = _gpu(name, capability), driver_in(driver)
    return None, Row(gpu, known, node, "" if known or re.fullmatch(r"N/A|\[.*\]", driver) else driver)


def _fields(line: str) -> list[str]:
    """A shell or a spreadsheet may put its own separators beside the commas."""
    if '"' in line:
        separator = next((each for each in "\t;|" if each in line), ",")
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = re.split(r"[\t;|]", re.sub(r" *, *\t+|\t+ *,", ",", line) if "\t" in line else line)
    fields = [field.strip() for cell in cells for field in _at_commas(cell, len(cells) > 1)]
    while len(fields) > 1 and not fields[-1]:
        fields.pop()
    return fields


def _at_commas(cell: str, is_one_of_several: bool) -> list[str]:
    has_decimal_comma = is_one_of_several and "," in cell and re.fullmatch(r" *[0-9]+,[0-9]+( \w+)? *", cell)
    return [cell] if has_decimal_comma else cell.split(",")


def _columns(fields: Sequence[str]) -> Columns | None:
    names = [re.sub(r"[\s-]+", "_", field.lower()) for field in fields]
    places = places_of(_HEADINGS, names)
    gpu_places = tuple(names.index(heading) for heading in _GPU_HEADINGS if heading in names)
    vague_places = tuple(names.index(heading) for heading in _VAGUE_HEADINGS if heading in names)
    has_capability = places[0] >= 0
    if gpu_places or vague_places or has_capability:
        return Columns(gpu_places, vague_places, places, len(fields))
    return None


def _model_in(fields: Sequence[str], columns: Columns) -> str:
    """The field that names the GPU. A GPU's column may hold a count, and a vague one a host."""
    of_gpus = [fields[place] for place in columns.gpu_places if not re.fullmatch(_NO_MODEL, fields[place])]
    vague = [fields[place] for place in columns.vague_places]
    others = [field for place, field in enumerate(fields) if vague and place not in columns.places]
    unlike_hosts = [field for field in [*vague, *others] if not _may_name_a_host(field)]
    is_counted = all(re.fullmatch(r"[0-9].*|N/A|", field) for field in of_gpus)
    beside_a_count = [field for field in vague if is_counted and "-" not in field]
    for field in [*of_gpus, *unlike_hosts, *beside_a_count]:
        if _look(field) in ("brand", "model"):
            return field
    return [*of_gpus, *vague, ""][0]


def _may_name_a_host(field: str) -> bool:
    """Whether it is written as a100-01 is, and not as nvidia-smi writes a model."""
    return not BRAND.match(field) and field.islower()


def _by_look(fields: Sequence[str]) -> tuple[str, str, str, str]:
    """With no header. Power in watts can look like a driver."""
    kinds: dict[str, list[str]] = {}
    for field in fields:
        kinds.setdefault(_look(field), []).append(field)
    drivers, numbers = kinds.get("driver") or kinds.get("short driver", []), kinds.get("capability", [])
    plain = kinds.get("model", [])
    if not drivers and not numbers:  # a host may be called a100, and nvidia-smi writes capitals
        plain = [field for field in plain if not field.islower()]
    name = (kinds.get("brand") or plain[-1:] or [""])[0]
    is_telling = len(numbers) == 1 and ("." in numbers[0] or not models.only_one(models.candidates(name)))
    if not name and not drivers and len(fields) > 1:  # a number among other words may be anything
        is_telling = False
    is_host = (
        len(fields) > 1 and name and fields[0] != name and re.fullmatch(r"(?!GPU-|P[0-9]$)[A-Za-z][\w.-]*", fields[0])
    )
    return name, numbers[0] if is_telling else "", " or ".join(drivers), fields[0] if is_host else ""


@cache
def _look(field: str) -> str:
    if look := next((look for look, pattern in _LOOKS.items() if re.fullmatch(pattern, field)), ""):
        return look
    if BRAND.match(field):  # a name may have a word that archsel does not know, and a sentence has more
        return "brand" if len(models.strange_words(field)) <= 1 or not models.candidates(field) else ""
    is_model = re.search("[A-Za-z]", field) and models.candidates(field) and not models.strange_words(field)
    return "model" if is_model else ""


@cache
def _gpu(name: str, capability: str) -> Gpu | None:
    if sum(bool(models.candidates(part)) for part in re.split(r"\s(?:\+|&|and)\s", name)) > 1:  # a row has one model
        return None
    gpu = identified(name, capability)
    return gpu and Gpu(gpu.capability, re.sub(r"^GPU [0-9]+: | \(UUID:.*", "", name))
