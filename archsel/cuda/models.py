"""Finds the product in a GPU's name, as nvidia-smi, Slurm, Kubernetes and people write it.

A name has a *core* that tells the model (4090, A100, TITAN X), *marks* that tell models with one core apart (RTX,
Quadro, Ada), and *noise*. It is read only when every model that it could mean has the same capability.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from ..diagnostics import ArchselError, Remedy, Span, did_you_mean
from ..text import quoted
from . import catalog
from .machines import Gpu
from .products import MODELS

MAX_LENGTH = 256

_SERIES = {"RTX", "GTX", "GT", "NVS"}
_BRANDS = {"QUADRO", "GRID", "TESLA", "JETSON", "CMP", "DRIVE", "MATROX"}
_GENERATIONS = {
    name.upper(): {
        number
        for other, members in (*catalog.GENERATIONS.items(), *catalog.CAFFE2_GENERATIONS.items())
        if other.partition("+")[0] == name
        for number in members
    }
    for name in catalog.GENERATIONS
    if "+" not in name and name != "Rubin"  # which is also a product
}
_MARKS = {*_SERIES, *_BRANDS, *_GENERATIONS, "PRO"}
_NOISE = re.compile(
    r"""NVIDIA|CORPORATION|GEFORCE|GPUS?|GRAPHICS|TENSOR|CORE|NVGPU|LOVELACE|GEN|GENERATION|EDITION  # makers' words
    |TI|SUPER|BOOST|D|V[0-9]|LHR|OEM|OC|FE|FOUNDERS|WORKSTATION|SERVER|MAX|Q|WITH|DESIGN         # variants
    |LAPTOP|MOBILE|NOTEBOOK|EMBEDDED|SFF|SXM[0-9]?|PCIE?|NVL[0-9]*|NVLINK|FHHL|AC|LC|ACTIVE|PASSIVE  # form factors
    |DGXS?|HGX|AGX|NX|DEVELOPER|DEV|KIT|DEVKIT|MODULE|ENGINEERING|REFERENCE|TEGRA                # systems
    |[0-9]+GI?B?|GB|HBM[0-9]?E?|3E|GDDR[0-9]X?|VRAM                                              # memory
    |MIG|SHARED|INVALID|VGPU|VWS|[0-9]{1,3}[ABCQ]                                                # sharing""",
    re.VERBOSE,
)
_MEMORY_SIZES = {"8", "12", "16", "24", "32", "40", "48", "80"}
_OTHER_MAKERS = {"AMD", "ATI", "RADEON", "INSTINCT", "FIREPRO", "RX", "INTEL", "ARC", "APPLE", "HUAWEI", "ASCEND"}
_SURROUNDINGS = re.compile(
    r"""\(UUID:[^)]*\) | \((?:S|IDX):[^)]*\) | \(REV[ ]\w+\)   # nvidia-smi -L; Slurm's sockets; lspci
    | ^GPU[ ]?[0-9]+: | ^[^=]*= | ^(?:GRES[:/])?GPU(?:_[A-Z]+)?:  # an index, a label's key or a GRES's name
    | (?:[0-9]C\.)?[0-9]G\.[0-9]+GB(?:[+.]\w+)?                  # a MIG profile
    | ^[0-9]{1,3}[ ]?[X*](?![0-9]{3}) | [ ][X*][ ]?[0-9]{1,3}$(?<!TEGRA[ ]X.) | :[0-9]+(?=\(|$)  # counts""",
    re.VERBOSE,
)
# Words that are written without a space, as in rtxa6000 and h100nvl.
_GLUED = re.compile(
    r"""(?:NVIDIA|GEFORCE|QUADRO|TESLA|JETSON|GRID|DGX(?!S\b)|HGX|AGX|RTX|GTX|GT(?=[0-9])|NVS|CMP|PRO(?=[0-9]|\b)|TITAN)
    | (?<=[0-9])(?:TI|SUPER|ADA|BLACKWELL|NVL[0-9]*|PCIE|SXM[0-9]?) | (?<=ORIN)(?:NX|NANO) | (?<=XAVIER)NX""",
    re.VERBOSE,
)
# vGPU profiles and clusters put letters for the memory or the board after a server model: A100D, H100XM, v100l.
_SERVER_VARIANT = re.compile(r"(?P<core>[PVAHB][1-38]00|A30|H20)[DLXMSC]{1,3}|(?P<turing>[68]000)P")


def find(name: str) -> Gpu:
    """The model, under its name in the table."""
    span, choices = Span("gpu", name), candidates(name)
    if model := only_one(choices):
        return model
    if choices:
        help = f"choose {', '.join(map(str, choices))}, written with its brackets; or give the capability"
        raise ArchselError("ambiguous-gpu", f"{quoted(name)} is ambiguous", help, span)
    how, guess = "give its capability, which this prints", _suggestion(name)
    ask = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv"]
    remedy = Remedy.of(f"{guess} Or {how}" if guess else how, ask)
    raise ArchselError("unknown-gpu", f"unknown GPU {quoted(name)}", remedy, span)


def only_one(choices: Sequence[Gpu]) -> Gpu | None:
    """The first, if all have one capability."""
    return choices[0] if len({gpu.capability for gpu in choices}) == 1 else None


@cache  # a cluster has many nodes and few names
def candidates(name: str) -> tuple[Gpu, ...]:
    """Every model that the name could mean."""
    if told := re.fullmatch(r"(?P<name>.*) \((?P<major>[0-9]{1,2})\.(?P<minor>[0-9])\)", name):  # as a choice is shown
        return tuple(gpu for gpu in candidates(told["name"]) if gpu.capability == int(told["major"] + told["minor"]))
    words = _words(name)
    if _OTHER_MAKERS.intersection(words):
        return ()
    marks = _MARKS.intersection(words)
    cores, unknown = _cores([word for word in words if word not in marks])[0], strange_words(name)
    if not cores:
        generations = [] if unknown else sorted(marks.intersection(_GENERATIONS))
        members = ((number, word) for word in generations for number in sorted(_GENERATIONS[word] - catalog.TEGRA))
        return tuple(Gpu(number, word.title()) for number, word in members)
    if unknown and not (marks or {"NVIDIA", "GEFORCE"}.intersection(words)):
        # Such a core turns up by chance, as in Google's machine type a2-highgpu-1g, which has an A100.
        cores = [core for core in cores if len(core) > 2 and not core.isdigit()]
    if {"LAPTOP", "MOBILE", "NOTEBOOK"}.intersection(words):
        cores = [f"{core}M" if f"{core}M" in _by_core() else core for core in cores]
    return tuple(dict.fromkeys(gpu for core in cores for gpu in _narrowed(core, marks)))


def strange_words(name: str) -> list[str]:
    """Those that are no part of a GPU's name."""
    _, others = _cores([word for word in _words(name) if word not in _MARKS])
    return [word for word in others if not _NOISE.fullmatch(word) and word not in _MEMORY_SIZES]


def _words(name: str) -> list[str]:
    bare = _SURROUNDINGS.sub(" ", name[:MAX_LENGTH].upper().strip().replace("\u00d7", "X"))
    spaced = re.sub(r"\b([0-9]+) GB?\b", r"\1GB", re.sub(r"[\W_]+", " ", bare))
    return _GLUED.sub(r" \g<0> ", spaced).split()


@cache
def _by_core() -> dict[str, list[tuple[Gpu, set[str]]]]:
    index = defaultdict(list)
    for gpu in MODELS:
        words = _words(gpu.name)
        index["".join(word for word in words if word not in _MARKS)].append((gpu, _MARKS.intersection(words)))
    index["SPARK"] = index["DGXSPARK"]
    return dict(index)


def _cores(words: list[str]) -> tuple[list[str], list[str]]:
    """The longest runs of words that spell a core, and the words that are left."""
    cores, others = [], []
    while words:
        runs = (words[:length] for length in (3, 2, 1))
        run = next((run for run in runs if _core(run)), None)
        if run:
            cores.append(_core(run))
        else:
            others.append(words[0])
        words = words[len(run) if run else 1 :]
    # A number after a model is its memory or its board, as in P102-100.
    lettered = [core for core in cores if not core.isdigit()]
    numbers = [core for core in cores if core.isdigit()]
    return lettered + [core for core in numbers if len(core) > 3 or not lettered], others


def _core(run: list[str]) -> str:
    if re.search("[0-9] [0-9]", " ".join(run)):
        return ""
    text = "".join(run)
    if text not in _by_core() and (variant := _SERVER_VARIANT.fullmatch(text)):
        text = variant["core"] or variant["turing"]
    return text if text in _by_core() else ""


def _narrowed(core: str, marks: set[str]) -> list[Gpu]:
    models = _by_core()[core]
    if core.isdigit():  # four generations have an "RTX 6000"
        models = [*models, *_by_core().get(f"A{core}", [])]
        models = [(gpu, own) for gpu, own in models if marks & _SERIES <= own]
    for generation in marks.intersection(_GENERATIONS):
        models = [(gpu, own) for gpu, own in models if gpu.capability in _GENERATIONS[generation]]
    for mark in sorted(marks - set(_GENERATIONS)):  # people add these wrongly too, so they never rule out all
        models = [(gpu, own) for gpu, own in models if mark in own] or models
    return [gpu for gpu, _ in models]


def _suggestion(name: str) -> str:
    """Only a slip in the letters is guessed at: another number is another card."""
    words = _words(name)
    if _OTHER_MAKERS.intersection(words):
        return ""
    if not re.search("[0-9]", name):
        guess = did_you_mean(name, (gpu.name for gpu in MODELS if not re.search("[0-9]", gpu.name)), "")
        return "" if "titan" in guess.lower() else guess  # the Titans differ by one letter
    alike = [gpu for word in words if len(word) > 2 for gpu, _ in _by_core().get(word, [])]
    return f"did you mean {alike[0].name}?" if only_one(alike) else ""
