"""Holds the predictions to what the real driver does."""

import base64
import json
import sys

import pytest
from support import KERNEL, LINK_CASES, NVCC, ROOT, gencode, library, run, visible, write

import archsel
from archsel.cuda.targets import dotted
from archsel.host.environment import DISABLE_JIT, FORCE_JIT
from archsel.probe.smoke import DRIVER_SETTINGS
from archsel.process import workers

pytestmark = pytest.mark.gpu

SPECS = """7.5; 8.0 8.6 8.9; 9.0; 9.0a; 9.0 9.0a; 9.0(8.0); 10.0; 10.0f+PTX; 12.0+PTX; compute_75; 7.5+PTX 8.7+PTX;
compute_89 compute_100; compute_90 compute_90a; compute_80 compute_90a; 8.9+PTX 9.0; 9.0 compute_90a; All"""


def launched(fatbin, kernel):
    job = json.dumps([[base64.b64encode(fatbin.read_bytes()).decode(), [kernel]]])
    said = run(*workers.command("libcuda", "launch"), input=job, env=DRIVER_SETTINGS).stdout
    return json.loads(said.partition(workers.MARK)[2])["gpus"][0]


@pytest.mark.parametrize("spec", [spec.strip() for spec in SPECS.split(";")])
def test_check_predicts_the_image(spec, tmp_path):
    fatbin = tmp_path / "k.fatbin"
    run(NVCC, *gencode(spec), "-fatbin", ROOT / "archsel/probe/half.cu", "-o", fatbin)
    actual = launched(fatbin, "smoke_image")
    predicted = archsel.check(spec).gpus[0]
    assert archsel.inspect(fatbin, gpus="auto").files[0].gpus[0].target == predicted.target
    if predicted.verdict == "none":
        assert actual["error"] == "CUDA_ERROR_NO_BINARY_FOR_GPU"
    else:
        (module,) = actual["modules"]
        number, _, suffix = base64.b64decode(module["outputs"]["smoke_image"])[:3]
        image = f"compute_{number}" if module["jit"] else f"sm_{module['binary']}"
        assert predicted.target == image + chr(suffix).strip("\0")


@pytest.mark.skipif(any(gpu.capability != 90 for gpu in visible().gpus), reason="for 9.0")
@pytest.mark.parametrize("case", LINK_CASES)
def test_inspect_predicts_which_libraries_run(case):
    sources, link, flags, expected = LINK_CASES[case]
    path = library("lib.so", sources, link, flags)

    def runs(**env):
        calls = (f"import ctypes, sys; sys.exit(ctypes.CDLL({str(path)!r}).{name}() != 0)" for name in sources)
        return [
            run(sys.executable, "-c", call, env=DRIVER_SETTINGS | env, expect=None).returncode == 0 for call in calls
        ]

    ran = runs()
    actual = (
        "none"
        if not any(ran)
        else "partial"
        if not all(ran)
        else "native"
        if all(runs(CUDA_DISABLE_PTX_JIT="1"))
        else "jit"
    )
    assert actual == expected == archsel.inspect(path, gpus="auto").files[0].gpus[0].verdict


@pytest.mark.parametrize("value", ["1", "0"])
@pytest.mark.parametrize("variable", [*FORCE_JIT, *DISABLE_JIT])
def test_the_jit_variables(variable, value, monkeypatch, tmp_path):
    own = dotted(visible().gpus[0].capability)
    monkeypatch.setenv(variable, value)
    for spec in (own, "compute_75", f"{own}+PTX"):
        fatbin = tmp_path / "k.fatbin"
        run(NVCC, *gencode(spec), "-fatbin", write("k.cu", KERNEL), "-o", fatbin)
        actual = launched(fatbin, "smoke_one")
        ran = "none" if "error" in actual else "jit" if actual["modules"][0]["jit"] else "native"
        assert (
            archsel.check(spec).gpus[0].verdict == archsel.inspect(fatbin, gpus="auto").files[0].gpus[0].verdict == ran
        ), spec
