"""`archsel fleet` on 10,000 nodes against 10, for each kind of listing."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from timing import ARCHSEL, compare

GPUS = [("Tesla-V100-SXM2-16GB", "7.0"), ("NVIDIA-A100-SXM4-80GB", "8.0"), ("NVIDIA-H100-80GB-HBM3", "9.0")]


def kubernetes(nodes: list[tuple[str, str, str]]) -> str:
    def node(name: str, model: str, capability: str) -> dict[str, object]:
        major, minor = capability.split(".")
        facts = {"gpu.product": model, "gpu.compute.major": major, "gpu.compute.minor": minor, "gpu.count": "8"}
        labels = {f"nvidia.com/{key}": value for key, value in facts.items()}
        labels |= {"nvidia.com/cuda.driver-version.full": "535.104.05", "kubernetes.io/hostname": name}
        return {"metadata": {"name": name, "labels": labels}, "status": {"capacity": {"nvidia.com/gpu": "8"}}}

    return json.dumps({"items": [node(*each) for each in nodes]}, indent=4)


LISTINGS = {
    "sinfo": lambda nodes: "".join(f"{name}|gpu|gpu:{model}:8|ib|idle\n" for name, model, _ in nodes),
    "kubectl": kubernetes,
    "nvidia-smi": lambda nodes: "".join(f"{name}: {model}, {number}, 535.104.05\n" for name, model, number in nodes),
}


def main(folder: Path) -> None:
    for source, listing in LISTINGS.items():
        commands = {}
        for count in (10, 10_000):
            path = folder / f"{source}-{count}"
            path.write_text(listing([(f"node{index}", *GPUS[index % len(GPUS)]) for index in range(count)]))
            commands[f"{count:,} nodes"] = [*ARCHSEL, "fleet", str(path)]
        compare(f"fleet, from {source}", commands, 15)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
