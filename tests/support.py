import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import archsel
from archsel.host import gpus, nvcc

ROOT = Path(__file__).parent.parent
GPUS = gpus.detect()
NVCCS = [
    nvcc.ask(nvcc.require(path))[0]
    for path in [None, *filter(None, os.environ.get("ARCHSEL_TEST_NVCC", "").split(os.pathsep))]
]
NVCC = NVCCS[0].nvcc
ARCHSEL = [sys.executable, "-m", "archsel"]
KERNEL = 'extern "C" __global__ void smoke_one(unsigned short* out) { *out = 1; }\n'

os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))


def data(name):
    return json.loads((ROOT / "tests" / "data" / f"{name}.json").read_text("utf-8"))


def run(*command, env=None, expect=0, **options):
    result = subprocess.run(
        list(map(str, command)), env=os.environ | (env or {}), capture_output=True, text=True, timeout=600, **options
    )
    assert expect is None or result.returncode == expect, result.stdout + result.stderr
    return result


def cli(*arguments, **options):
    result = run(*ARCHSEL, *arguments, **options)
    assert "Traceback" not in result.stderr
    return result


def cli_error(*arguments, expect=2, **options):
    result = cli(*arguments, expect=expect, **options)
    assert result.stdout == ""
    return result.stderr


def cli_json(*arguments, **options):
    document = json.loads(cli(*arguments, "--json", **options).stdout)
    assert document["schema"] == 1
    return document


def words(plan):
    return " ".join(map(str, plan.targets))


def targets(spec=None, cuda="13.0", **options):
    return words(archsel.select(spec, cuda=cuda, **options))


def codes(plan):
    return [note.code for note in plan.notes]


def refusal(function, *arguments, **options):
    with pytest.raises(archsel.ArchselError) as caught:
        function(*arguments, **options)
    return caught.value


def write(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def dumped(path, toolkit=NVCCS[0]):
    """The targets in a binary according to cuobjdump, one for each image."""
    wheels = [tool for entry in sys.path for tool in Path(entry).glob("nvidia/cu*/bin/cuobjdump")]
    result = run(wheels[0] if wheels else shutil.which("cuobjdump"), "-all", path, expect=None)
    if "Invalid ELF" in result.stderr and toolkit.release <= (12, 1):
        pytest.skip("it compiled, but a current cuobjdump dies on this toolkit's code for 9.0")
    assert result.returncode == 0, result.stderr
    images = re.findall(r"Fatbin (\w+) code:\n=+\n(?:.+\n)*?arch = sm_(\w+)", result.stdout)
    kinds = {"elf": "sm", "ptx": "compute", "nvvm": "lto"}
    return sorted(f"{kinds[kind]}_{arch}" for kind, arch in images)


def example(name):
    """Copies an example, alone, into the current folder."""
    shutil.copytree(ROOT / "examples" / name, ".", dirs_exist_ok=True)
