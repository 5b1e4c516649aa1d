import pytest
from support import cli, cli_error, cli_json, visible

from archsel.cuda.targets import dotted
from archsel.host import gpus

pytestmark = pytest.mark.gpu
OWN = visible().gpus[0].capability if visible().gpus else 0
hopper = pytest.mark.skipif(OWN not in (0, 90), reason="written for capability 9.0")


@pytest.mark.parametrize("backend", gpus.BACKENDS)
def test_each_back_end_finds_the_gpu(backend):
    assert visible().gpus[0] in gpus.BACKENDS[backend]().gpus


def test_detect():
    report = cli_json("detect", env={"CUDA_VISIBLE_DEVICES": "0"})
    assert [gpu["capability"] for gpu in report["gpus"]] == [dotted(OWN)]
    assert report["driver"]["version"]
    assert report["driver"]["cuda"]


@pytest.mark.parametrize("options", [[], ["--half-defines", "--cub-namespace", "mylib"]])
def test_auto_passes_natively(options):
    gpu = cli_json("smoke", "Auto", *options)["gpus"][0]
    assert (gpu["ok"], gpu["verdict"], gpu["target"]) == (True, "native", f"sm_{OWN}")
    assert gpu["checks"]["sin"]["values"] == 65536
    assert {"pow", "atomicAdd", "BlockReduce"} < set(gpu["checks"])


@hopper
@pytest.mark.parametrize(
    ("spec", "ran"),
    [
        ("8.0+PTX", "compute_80 (JIT)"),
        ("compute_90", "compute_90 (JIT)"),
        ("9.0 9.0a", "sm_90a (native)"),
        ("9.0(8.0)+PTX", "sm_90 (native)"),
    ],
)
def test_the_image_that_ran(spec, ran):
    assert f"ran {ran}" in cli("smoke", spec).stdout


@hopper
def test_jit_is_measured_not_predicted():
    assert "ran compute_90 (JIT)" in cli("smoke", "9.0+PTX", env={"CUDA_FORCE_PTX_JIT": "1"}).stdout


@hopper
def test_no_kernel_image_gives_the_fix():
    said = cli("smoke", "8.0", expect=1).stdout
    assert "no kernel image" in said
    assert '"8.0;9.0"' in said


def test_fast_math_is_out_of_tolerance():
    checks = cli_json("smoke", "Auto", "--nvcc-flag=--use_fast_math", expect=1)["gpus"][0]["checks"]
    assert all(checks[name]["wrong"] for name in ("sin", "cos", "tan"))
    assert not checks["add"]["wrong"]


@pytest.mark.parametrize("mask", ["", "99"])
def test_hidden_gpus_exit_3(mask):
    assert "no GPU is visible" in cli_error("smoke", "8.0", expect=3, env={"CUDA_VISIBLE_DEVICES": mask})


def test_the_part_that_runs_on_a_node_needs_only_python_and_its_input(fake):
    """srun here only drops its options. The job has no toolkit in sight, and no archsel."""
    fake("sinfo", "echo 'n1|gpu|gpu:h100:1||idle'")
    fake("scancel", "")
    fake("srun", 'while [ "${1#--}" != "$1" ]; do shift; done; cd /; PATH=/usr/bin:/bin PYTHONPATH= exec "$@"')
    assert "41 of 41 checks passed" in cli("smoke", dotted(OWN), "--fleet", "slurm").stdout
