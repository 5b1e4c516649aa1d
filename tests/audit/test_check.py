import re

import pytest
from support import cli, cli_error, cli_json, codes, data, refusal, run, write

import archsel
from archsel.cuda import catalog


def verdict(spec, gpu, cuda="13.5", **options):
    (row,) = archsel.check(spec, gpus=[gpu], cuda=cuda, **options).gpus
    return row


@pytest.mark.parametrize("case", data("driver-verdicts")["cases"], ids=lambda case: f"{case['cuda']}-{case['targets']}")
def test_measured_verdicts(case):
    row = verdict(case["targets"], "H100", case["cuda"], driver="580.178.04")
    assert row.target == case.get("ran")
    assert ("needs driver" in (row.reason or "")) == (case["result"] == "CUDA_ERROR_UNSUPPORTED_PTX_VERSION")


@pytest.mark.parametrize(
    ("spec", "gpu", "image"),
    [
        ("8.0 8.6", "8.9", "sm_86"),
        ("8.6", "8.0", None),
        ("8.7", "8.9", None),
        ("7.5+PTX", "Orin", "compute_75"),
        ("10.0a+PTX", "B300", None),
        ("10.0f", "10.7", "sm_100f"),
        ("10.3f+PTX", "B200", None),
        ("10.0f+PTX", "Thor", None),
        ("compute_100f", "12.0", None),
        ("compute_120f", "DGX Spark", "compute_120f"),
        ("10.0f 10.0a", "B200", "sm_100a"),
        ("11.0a", "10.1", "sm_110a"),
    ],
)
def test_the_rule(spec, gpu, image):
    assert verdict(spec, gpu).target == image


def test_thor_has_two_numbers():
    assert verdict("10.1", "11.0", "12.9").target == "sm_101"
    assert verdict("10.1", "10.3", "12.9").target is None
    assert verdict("10.0", "10.1", "12.9").target is None


@pytest.mark.parametrize(
    ("spec", "cuda", "lowest", "too_old"),
    [
        ("7.0", "10.2", "440", "418"),
        ("7.0", "11.8", "450.80.02", "450.51.06"),
        ("7.0", "12.9", "525", "520"),
        ("compute_70", "12.9", "575", "570.124"),
        ("compute_70", "12.4", "550", "12.3"),
    ],
)
def test_drivers(spec, cuda, lowest, too_old):
    assert verdict(spec, "V100", cuda).lowest_driver == lowest
    assert verdict(spec, "V100", cuda, driver=lowest).target
    assert verdict(spec, "V100", cuda, driver=too_old).verdict == "none"


def test_a_gpu_needs_a_driver_that_knows_it():
    assert verdict("10.0", "B200", "12.9").lowest_driver == "570"
    assert codes(archsel.check("10.0", gpus="B200", cuda="12.9", driver=535)) == ["old-driver"]


def test_each_fix_works_on_the_toolkits_that_it_names():
    report = archsel.check("8.0 9.0a", gpus="all", cuda="12.6")
    advice = [re.search(r'build "(.*)" with CUDA ([0-9.]+)', line) for line in str(report).splitlines()[2:]]
    for row, fix in zip(report.gpus, advice, strict=True):
        assert row.verdict == "native" or verdict(fix[1], row.capability, fix[2]).verdict == "native"


def test_the_command_and_the_function_agree():
    arguments = ["check", "8.0+PTX", "--cuda", "12.8", "--gpu", "NVIDIA A100-SXM4-80GB", "--gpu", "rtx 4090,H100"]
    report = archsel.check("8.0+PTX", cuda="12.8", gpus=["NVIDIA A100-SXM4-80GB", "rtx 4090", "H100"])
    assert report
    assert cli(*arguments).stdout == f"{report}\n"
    document = cli_json(*arguments)
    assert document == report.to_dict()
    assert [(gpu["capability"], gpu["verdict"]) for gpu in document["gpus"]] == [
        ("8.0", "native"),
        ("8.9", "native"),
        ("9.0", "jit"),
    ]
    assert 'build "8.0+PTX;9.0"' in cli(*arguments, "--level", "native", expect=1).stdout
    assert len(cli_json("check", "8.0", "--gpu", "all", expect=1)["gpus"]) == len(catalog.CAPABILITIES)


def test_this_machine_is_the_default(fake, monkeypatch):
    def no_library():
        raise archsel.host.gpus.CouldNotAskError

    fake("nvidia-smi", "echo 'NVIDIA H100, 9.0, 535.104.05'")
    monkeypatch.setattr("archsel.host.gpus.start_driver", no_library)
    assert archsel.check("8.0+PTX", cuda="12.2")
    assert not archsel.check("8.0+PTX", cuda="12.4")
    assert archsel.check("8.0+PTX", cuda="12.4", driver=550)


def test_refusals():
    assert "--gpu" in cli_error("check", "8.0", expect=3, env={"CUDA_VISIBLE_DEVICES": ""})
    assert refusal(verdict, "8.0", "A100", driver="new").exit_code == 2
    assert refusal(archsel.check, "8.0", gpus=[]).exit_code == 2


@pytest.mark.parametrize(
    ("spec", "cuda", "machine", "said"),
    [
        ("6.1", "12.6", "GTX 1050@595.71.05", "has dropped this GPU, whose last is driver 580; install driver 580"),
        ("3.7", "11.4", "K80@525", "install driver 470"),
        ("compute_35", "11.8", "K80", "needs driver 520, which has dropped this GPU"),
        ("10.0", "12.9", "B200@535", "predates this GPU, which needs driver 570 or newer; install driver 570 or newer"),
        ("6.1", "12.6", "P4@470", "or upgrade to driver 525 to 580"),
        ("8.0+PTX", "12.6", "Orin@540.3.0", "or upgrade to a JetPack with CUDA 12.6 or newer"),
        ("8.0", "11.1", "A100@451.48", "needs driver 450.80.02"),
        ("8.0", "12.0", "A100@526.47", "needs driver 525"),
        ("8.0", "13.0", "8.8", "8.8 has machine code of its own"),
        ("8.0 9.0 10.0 12.0", "12.8", "A100@470", "(that drops sm_100 sm_120; loses 10.0, 10.3, 10.7, 12.0, 12.1)"),
        ("8.0 9.0", "12.8", "Thor", 'build "8.0;9.0;10.1" with CUDA 12.8 to 12.9'),
        ("7.0", "12.4", "B200, V100", 'build "7.0;10.0" with CUDA 12.8 to 12.9'),
        ("8.0", "11.8", "B200, A100@470", "may not run on A100"),
    ],
)
def test_what_fails_says_why_and_what_to_do(spec, cuda, machine, said):
    report = archsel.check(spec, cuda=cuda, gpus=machine)
    assert (report.gpus[0].verdict, said in str(report)) == ("none", True), report


@pytest.mark.parametrize(
    "machine",
    [
        "GTX 1050@582.16",
        "Orin@540.4.0",
        "Orin@36.4.3",
        "Orin@12.6",
        "RTX 5090@32.0.15.7216",
        "T4@Driver Version: 560.35",
    ],
)
def test_drivers_of_windows_and_jetson(machine):
    assert archsel.check("compute_60", cuda="12.6", gpus=machine)


def test_each_gpu_may_have_its_own_driver():
    report = archsel.check("8.0", cuda="13.0", gpus=iter(["A100@535, A10", "A30@580"]), driver=570)
    assert [gpu.verdict for gpu in report.gpus] == ["none", "none", "native"]
    assert len(archsel.check("8.0", cuda="13.0", gpus="A10,all").gpus) == 1 + len(catalog.CAPABILITIES)


@pytest.mark.parametrize(
    ("variable", "verdicts"),
    [
        ("CUDA_FORCE_PTX_JIT", "none jit jit"),
        ("CUDA_DISABLE_PTX_JIT", "native none native"),
        ("CUDA_DISABLE_JIT", "native none native"),
    ],
)
def test_the_jit_variables_bind_this_machine_alone(variable, verdicts, fake, monkeypatch):
    fake("nvidia-smi", "echo 'NVIDIA H100, 9.0, 580.1'")
    monkeypatch.setattr("archsel.host.gpus.start_driver", lambda: ((13, 0), ""))
    monkeypatch.setenv(variable, "1")
    reports = [archsel.check(spec, cuda="13.0") for spec in ("9.0", "8.0+PTX", "9.0+PTX")]
    assert " ".join(report.gpus[0].verdict for report in reports) == verdicts
    assert all(report or f"unset {variable}" in str(report) for report in reports)
    assert archsel.check("9.0", cuda="13.0", gpus="H100") and archsel.check("8.0+PTX", cuda="13.0", gpus="H100")


@pytest.mark.slow
def test_a_driver_that_cannot_start(fake, tmp_path):
    fake("nvidia-smi", "echo 'NVIDIA H100, 9.0, 535.1'")
    source = """int cuDriverGetVersion(int* v) { *v = 13000; return 0; } int cuInit(int f) { return 804; }
    int cuGetErrorName(int e, const char** name) { *name = "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE"; return 0; }"""
    run("gcc", "-shared", "-fPIC", write("cuda.c", source), "-o", "libcuda.so.1")
    said = cli("check", "9.0", env={"LD_LIBRARY_PATH": str(tmp_path)}, expect=1).stdout
    assert "cannot start: CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE; repair the driver" in said


def test_someone_elses_list_is_not_held_to_the_local_nvcc(fake, monkeypatch, tmp_path):
    fake("nvcc", "echo \"release 13.0, V13.0.1 'sm_86' 'sm_90'\"")
    report = archsel.check("sm_50 sm_86 sm_120", gpus=["GTX 750", "H100", "RTX 5090@12.8"])
    assert ([gpu.verdict for gpu in report.gpus], codes(report)[0]) == (["native", "none", "native"], "as-written")
    assert refusal(archsel.check, "sm_50", gpus="T4", cuda="13.0").code == "unsupported-target"
    write("torch/__init__.py", "")
    write("torch/version.py", "__version__ = '2.7.0'\ncuda = '12.6'")
    write("torch/include/ATen/cuda/CUDAConfig.h", '#define NVCC_FLAGS_EXTRA "-gencode;arch=compute_60,code=sm_60"')
    monkeypatch.syspath_prepend(tmp_path)
    assert archsel.check("preset:installed-torch", gpus="P100@535")


@pytest.mark.parametrize(
    ("spec", "cuda", "verdict"),
    [("8.0", "13.2", "native"), ("8.6+PTX", "13.4", "native"), ("8.0", "13.1", "none"), ("8.9", "13.2", "none")],
)
def test_an_orin_runs_amperes_code_from_cuda_13_2_on_pytorchs_word(spec, cuda, verdict):
    report = archsel.check(spec, cuda=cuda, gpus="Orin@39.2")
    assert (report.gpus[0].verdict, "PyTorch's table" in str(report)) == (verdict, verdict == "native")


@pytest.mark.parametrize(
    ("driver", "verdict"), [("39.2", "jit"), ("38.4", "none"), ("13.2.0", "jit"), ("13.0.0", "none")]
)
def test_drivers_as_jetsons_and_kubernetes_write_them(driver, verdict):
    assert archsel.check("compute_87", cuda="13.2", gpus="Orin", driver=driver).gpus[0].verdict == verdict
