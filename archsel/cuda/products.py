"""GPU product names, as people and nvidia-smi write them."""

from __future__ import annotations

import re

from ..diagnostics import ArchselError, Diagnostic, Span, did_you_mean, quoted, warning
from ..spec.expand import unknown_arch
from ..spec.grammar import parse_number
from . import catalog
from .targets import Arch, Gpu

# Models are listed one by one, since series have exceptions: the RTX 2050 is Ampere, the GTX 960M is 5.0.
PRODUCTS = {
    30: "GTX 680, GT 650M, GT 750M, GTX 660, GTX 670, GTX 690, GTX 760, GTX 770, K10",
    32: "Jetson TK1",
    35: "K40, K20, K20c, K20m, K20X, K20Xm, K40c, K40m, GTX 780",
    37: "K80",
    50: "GTX 750, GTX 950M, GTX 960M, M10",
    52: "GTX 980, GTX 950, GTX 960, GTX 970, GTX 970M, GTX 980M, GTX Titan X, M4, M40, M60",
    53: "Jetson Nano, Jetson TX1",
    60: "P100, Quadro GP100",
    61: "GTX 1080, GT 1030, GTX 1050, GTX 1060, GTX 1070, P4, P40, Titan Xp, Quadro P400, Quadro P600, Quadro P620, "
    "Quadro P1000, Quadro P2000, Quadro P4000, Quadro P5000, Quadro P6000",
    62: "Jetson TX2, Jetson TX2 NX",
    70: "V100, V100S, Titan V, Quadro GV100",
    72: "Jetson Xavier, Jetson Xavier NX",
    75: "T4, T4G, GTX 1630, GTX 1650, GTX 1660, RTX 2060, RTX 2070, RTX 2080, Titan RTX, Quadro RTX 3000, "
    "Quadro RTX 4000, Quadro RTX 5000, Quadro RTX 6000, Quadro RTX 8000, T400, T600, T1000",
    80: "A100, A30, A800",
    86: "RTX 3090, A2, A10, A10G, A16, A40, RTX 2050, RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX A400, RTX A500, "
    "RTX A1000, RTX A2000, RTX A3000, RTX A4000, RTX A4500, RTX A5000, RTX A5500, RTX A6000",
    87: "Jetson Orin, Jetson Orin Nano, Jetson Orin NX",
    89: "RTX 4090, L2, L4, L20, L40, L40S, RTX 4050, RTX 4060, RTX 4070, RTX 4080, RTX 500 Ada, RTX 1000 Ada, "
    "RTX 2000 Ada, RTX 3000 Ada, RTX 3500 Ada, RTX 4000 Ada, RTX 4500 Ada, RTX 5000 Ada, RTX 5880 Ada, RTX 6000 Ada",
    90: "H100, H20, H200, H800, GH200",
    100: "B200, B100, GB200",
    103: "B300, GB300",
    107: "Rubin",
    110: "Jetson Thor, Jetson T4000, Jetson T5000",
    120: "RTX 5090, RTX 5050, RTX 5060, RTX 5070, RTX 5080, RTX PRO 500, RTX PRO 1000, RTX PRO 2000, RTX PRO 3000, "
    "RTX PRO 4000, RTX PRO 4500, RTX PRO 5000, RTX PRO 6000",
    121: "DGX Spark, GB10",
}

# Words that never change the capability: brands, form factors, memory and marketing.
_NOISE = (
    r"NVIDIA|GEFORCE|TESLA|JETSON|AGX|GPU|LAPTOP|MOBILE|TI|SUPER|D|V2|SFF|SXM[0-9]?|PCIE|NVL[0-9]*|DGXS|AC|HBM[0-9]E?|"
    r"3E|[0-9]+ ?GB?|MAX Q|WITH|DESIGN|GENERATION|EDITION|WORKSTATION|SERVER|BLACKWELL(?<!^BLACKWELL)|TENSOR CORE|NVGPU"
)


def _key(name: str) -> str:
    words = re.sub(r"(?<=[0-9]{3})(TI|SUPER|D)", r" \1", re.sub(r"[\W_]+", " ", name.upper()).strip())
    return re.sub(rf"\b(?:{_NOISE})\b| ", "", words)


_MODELS = [Gpu(capability, name) for capability, models in PRODUCTS.items() for name in models.split(", ")]
_BY_KEY = {_key(gpu.name): gpu for gpu in _MODELS}


def every_gpu() -> list[Gpu]:
    """Each known capability, named after a product that has it."""
    return [Gpu(number, PRODUCTS.get(number, "").split(", ")[0]) for number in catalog.CAPABILITIES]


def find_gpus(names: str, notes: list[Diagnostic]) -> tuple[Gpu, ...]:
    """Capabilities or products, with commas or semicolons between them."""
    parts = [part.strip() for part in re.split("[;,]", names) if part.strip()]
    if not parts:
        raise ArchselError("unknown-gpu", "the list of GPUs is empty", "name a capability (8.6) or a product (A100)")
    return tuple(dict.fromkeys(_find(part, notes) for part in parts))


def _find(name: str, notes: list[Diagnostic]) -> Gpu:
    span = Span("gpu", name)
    arch = parse_number(name)
    if arch and Arch(arch.number) in catalog.ARCHS:
        return Gpu(arch.number)
    if arch and "." in name:
        if arch.number // 10 <= catalog.CAPABILITIES[-1] // 10:
            raise unknown_arch(arch, span)
        message = f"no known GPU has capability {name}; taking it for a future one"
        notes.append(warning("unknown-gpu", message, "the CUDA version that nvidia-smi prints is not a capability"))
        return Gpu(arch.number)
    choices = _matches(_key(name))
    if len({gpu.capability for gpu in choices}) == 1:
        return choices[0]
    if choices:
        raise ArchselError(
            "ambiguous-gpu", f"{quoted(name)} is ambiguous", f"choose {', '.join(map(str, choices))}", span
        )
    help = did_you_mean(name, (gpu.name for gpu in _MODELS), "")
    how = "give its capability, from `nvidia-smi --query-gpu=compute_cap --format=csv`"
    raise ArchselError("unknown-gpu", f"unknown GPU {quoted(name)}", f"{help} Or {how}" if help else how, span)


def _matches(key: str) -> list[Gpu]:
    if key in _BY_KEY:
        return [_BY_KEY[key]]
    for generation, members in catalog.GENERATIONS.items():
        if key == generation.upper():
            return [Gpu(number, generation) for number in members]
    forms = [f"RTX{key}", f"GTX{key}", f"QUADRO{key}", key.removeprefix("QUADRO")]
    if model := re.fullmatch("(?:RTX)?([0-9]+)", key):  # four generations have an "RTX 6000"
        forms += [form.format(model[1]) for form in ("QUADRORTX{}", "RTXA{}", "RTX{}ADA", "RTXPRO{}")]
    return list(dict.fromkeys(_BY_KEY[form] for form in forms if form in _BY_KEY))
