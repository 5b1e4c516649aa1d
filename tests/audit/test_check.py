import re

import pytest
from support import cli, cli_error, cli_json, codes, data, refusal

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
        ("8.0", "Orin", None),
        ("8.7", "8.9", None),
        ("8.0+PTX", "Orin", "compute_80"),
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
    monkeypatch.setattr("archsel.host.gpus.driver_cuda", no_library)
    assert archsel.check("8.0+PTX", cuda="12.2")
    assert not archsel.check("8.0+PTX", cuda="12.4")
    assert archsel.check("8.0+PTX", cuda="12.4", driver=550)


def test_refusals():
    assert "--gpu" in cli_error("check", "8.0", expect=3, env={"CUDA_VISIBLE_DEVICES": ""})
    assert refusal(verdict, "8.0", "A100", driver="new").exit_code == 2
    assert refusal(archsel.check, "8.0", gpus=[]).exit_code == 2
