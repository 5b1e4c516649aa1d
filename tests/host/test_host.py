import os

import pytest
from support import NVCC, cli, cli_json, refusal, targets, write

import archsel
from archsel.host import gpus


@pytest.mark.slow
def test_auto_reads_nvidia_smi(fake):
    fake(
        "nvidia-smi", "echo 'WARNING: infoROM is corrupted'; echo 'NVIDIA L4, 8.9, 580.1'; echo 'Tesla T4, 7.5, 580.1'"
    )
    assert targets("Auto") == "sm_75 sm_89 compute_89"
    report = cli_json("detect")
    assert [(gpu["capability"], gpu["bf16"], gpu["fp8"]) for gpu in report["gpus"]] == [
        ("8.9", True, True),
        ("7.5", False, False),
    ]
    assert report["driver"]["version"] == "580.1"


def test_plain_numbers_ask_nobody(fake, tmp_path):
    fake("nvidia-smi", "touch asked")
    assert targets("8.0") == "sm_80"
    assert not (tmp_path / "asked").exists()


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("echo No devices were found; exit 6", "no GPU is visible"),
        ("echo Failed to initialize NVML: Driver/library version mismatch; exit 18", "could not ask.*version mismatch"),
        ("echo 'T4, 7.5, 580'; echo 'A100, [N/A], 580'", r"could not ask.*\[N/A\]"),
    ],
)
def test_no_gpu_and_could_not_ask_are_different_answers(fake, monkeypatch, script, why):
    fake("nvidia-smi", script)
    monkeypatch.delitem(gpus.BACKENDS, "pynvml")
    monkeypatch.delitem(gpus.BACKENDS, "driver API")
    with pytest.warns(archsel.ArchselWarning, match=why):
        assert targets("Auto") == targets("All")


def test_an_old_nvidia_smi_gives_way_to_pynvml_whose_banner_stays_out(fake, tmp_path):
    fake("nvidia-smi", "echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2")
    write(
        "site/pynvml.py",
        """import os
nvmlInit = lambda: os.write(1, b"!!! you should always run with libnvidia-ml.so from your driver")
nvmlDeviceGetCount = lambda: 1
nvmlDeviceGetHandleByIndex = int
nvmlDeviceGetCudaComputeCapability = lambda _: (8, 6)
nvmlDeviceGetName = lambda _: b"A10"
nvmlSystemGetDriverVersion = lambda: b"470.1"
""",
    )
    env = {"PYTHONPATH": f"{tmp_path / 'site'}{os.pathsep}{os.environ['PYTHONPATH']}"}
    assert cli("flags", "Auto", "--format", "torch", env=env).stdout == "8.6+PTX\n"


def test_nvidia_smi_is_not_believed_under_cuda_visible_devices(fake, monkeypatch):
    fake("nvidia-smi", "echo 'NVIDIA L4, 8.9, 580.1'")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    assert "CUDA_VISIBLE_DEVICES" in str(refusal(targets, "Auto", fallback="none"))


def test_detect_on_real_toolkits(toolkit, tmp_path):
    write("site/torch/__init__.py", "raise SystemExit('imported')")
    write("site/torch/version.py", "__version__ = '2.1.0'\ncuda: Optional[str] = '10.2'\n")
    env = {"PYTHONPATH": f"{tmp_path / 'site'}{os.pathsep}{os.environ['PYTHONPATH']}"}
    report = cli_json("detect", "--nvcc", toolkit.nvcc, env=env)
    assert report["nvcc"]["version"].startswith(str(toolkit.version))
    assert report["host_compiler"]["accepted"]
    assert report["cub"]["version"].count(".") == 2
    assert report["torch"] == {"version": "2.1.0", "cuda": "10.2", "matches_nvcc": False}
    assert "does NOT match" in cli("detect", "--nvcc", toolkit.nvcc, env=env).stdout


@pytest.mark.slow
def test_detect_reports_a_broken_machine(fake):
    assert "CUDA_HOME leads to no nvcc (/nowhere)" in cli("detect", env={"CUDA_HOME": "/nowhere"}).stdout
    wrapper = fake("nvcc", f'exec "{NVCC}" "$@"')
    report = cli_json("detect", env={"NVCC_APPEND_FLAGS": "-Xcompiler -U__GNUC__,-D__GNUC__=99"})
    assert report["nvcc"]["path"] == str(wrapper)
    assert NVCC in [other["path"] for other in report["nvcc"]["shadows"]]
    assert "NVCC_CCBIN" in report["host_compiler"]["reason"]
