"""A cold `toolkit install`, against micromamba with the same packages. Needs the network, and micromamba."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from timing import ARCHSEL, compare, peak_memory


def main(scratch: Path) -> None:
    os.environ.update(
        XDG_DATA_HOME=f"{scratch}/cold", XDG_CACHE_HOME=f"{scratch}/cold", CONDA_PKGS_DIRS=f"{scratch}/cold/pkgs"
    )
    install = [*ARCHSEL, "toolkit", "install", "12.8", "--libraries", "none"]
    home = subprocess.run(install, check=True, capture_output=True, text=True).stdout.strip()
    packages = json.loads(Path(home, "archsel-manifest.json").read_bytes())["packages"]
    create = ["micromamba", "create", "-qy", "-r", f"{scratch}/cold", "-n", "cuda", "-c", "conda-forge", "--no-deps"]
    create += [f"{name}={facts['version']}={facts['build']}" for name, facts in packages.items()]
    clear = shlex.join(["rm", "-rf", f"{scratch}/cold"])
    commands = {
        name: ["sh", "-c", f"{clear} && exec {shlex.join(command)}"]
        for name, command in {"micromamba": create, "archsel toolkit install": install}.items()
    }
    compare(f"CUDA 12.8 in {len(packages)} packages", commands, 5)
    peak_memory(commands)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
