"""What a project passes to `select`, and per-kernel subsets."""

import re

import pytest
from support import cli, cli_error, codes, refusal, targets, words, write

import archsel


@pytest.mark.parametrize(
    ("cuda", "expected"),
    [
        ("11.4", "sm_70 sm_80 compute_86"),
        ("12.6", "sm_70 sm_80 sm_90a compute_90"),
        ("13.0", "sm_80 sm_90a sm_120 compute_120"),
    ],
)
def test_a_default_is_cut_to_the_toolkit(cuda, expected):
    plan = archsel.select(default="7.0 8.0 9.0a 12.0+PTX", cuda=cuda)
    assert words(plan) == expected
    assert {note.severity for note in plan.notes} == {"note"}


def test_a_default_is_still_checked():
    assert refusal(targets, default="8.0 12.8").code == "toolkit-version"
    assert refusal(targets, default="6.0 7.0").code == "empty-plan"


def test_minimum():
    assert targets("Common", minimum="9.0") == "sm_90 sm_100 sm_120 compute_120"
    assert targets("Ampere", minimum=8.6) == "sm_86 compute_86"
    assert targets(default="7.5+PTX 8.6", minimum="8.0") == "sm_86 compute_80"
    assert targets("Auto", gpus=["T4", "A100"], minimum="8.0", drop_unsupported=True) == "sm_80 compute_80"
    for spec in ("7.5 8.0", "Turing Ampere", "Auto"):
        assert refusal(targets, spec, minimum="8.0", gpus="T4").code == "below-minimum"
    assert refusal(targets, "8.0", minimum="Ampere").code == "bad-argument"


@pytest.mark.parametrize(
    ("spec", "prefer", "cuda", "expected", "warns"),
    [
        ("8.0 9.0+PTX 10.0", "9.0a 10.0f", "13.0", "sm_80 sm_90a sm_100f compute_90", False),
        ("9.0 10.0", "9.0a 10.0f", "12.8", "sm_90a sm_100", False),
        ("10.0", "10.0f 10.0a", "12.8", "sm_100a", True),
        ("10.0 10.3", "10.0a", "13.0", "sm_100a sm_103", False),
        ("compute_90", "9.0a", "13.0", "compute_90", False),
        ("Thor", "11.0a", "12.9", "sm_101a", False),
    ],
)
def test_prefer(spec, prefer, cuda, expected, warns):
    plan = archsel.select(spec, prefer=prefer, cuda=cuda)
    assert (words(plan), "prefer-loses-gpu" in codes(plan)) == (expected, warns)


def test_supports():
    def features(spec):
        plan = archsel.select(spec, cuda="12.9")
        return [feature for feature in ("fp16", "bf16", "tf32", "fp8") if plan.supports(feature)]

    assert features("5.2 9.0") == []
    assert features("8.0 compute_75") == features("8.6(7.5)") == ["fp16"]
    assert features("8.0 9.0") == ["fp16", "bf16", "tf32"]
    assert features("8.9") == ["fp16", "bf16", "tf32", "fp8"]
    assert "did you mean bf16" in str(refusal(archsel.select("8.0").supports, "bfloat16"))


@pytest.mark.parametrize(
    ("spec", "entries", "cuda", "expected"),
    [
        ("7.5 8.6 8.9 9.0 10.3", "8.0 8.9 9.0a 10.0f", "13.0", "sm_80 sm_89 sm_90a sm_100f"),
        ("10.0 10.3", "10.0a 10.0", "13.0", "sm_100 sm_100a"),
        ("10.0", "10.0f 10.0a", "12.8", "sm_100a"),
        ("10.0", "10.0f 10.0a", "12.9", "sm_100a"),
        ("9.0", "9.0 9.0a", "13.0", "sm_90a"),
        ("12.0f", "12.0a 12.1a", "13.0", "sm_120a sm_121a"),
        ("8.0 9.0+PTX", "8.0+PTX 9.0a", "13.0", "sm_80 sm_90a compute_80"),
        ("9.0+PTX", "9.0 9.0a", "13.0", "sm_90a compute_90"),
        ("9.0a+PTX", "9.0a+PTX", "13.0", "sm_90a compute_90a"),
        ("8.6 12.0", "8.0+PTX", "13.0", "sm_80 compute_80"),
        ("12.0", "8.0+PTX 8.9+PTX", "13.0", "compute_89"),
        ("8.6+PTX", "8.0", "13.0", "sm_80 compute_86"),
        ("9.0+PTX", "9.0a", "13.0", "sm_90a"),
        ("8.7", "8.0", "13.0", ""),
        ("Thor", "11.0f", "12.9", "sm_101f"),
    ],
)
def test_subset(spec, entries, cuda, expected):
    plan = archsel.select(spec, cuda=cuda)
    assert words(plan.subset(entries)) == words(plan.subset(entries.split()[::-1])) == expected


def test_subset_from_a_floor():
    plan = archsel.select("7.5+PTX 8.6 9.0(7.5)", cuda="13.0").subset(minimum="8.0")
    assert words(plan) == "sm_86 sm_90 compute_80"
    assert plan.supports("bf16")


@pytest.mark.parametrize(
    ("spec", "minimum", "expected"),
    [
        ("8.6(8.0)", "8.0", "arch=compute_80,code=sm_86"),
        ("8.0(7.5)", "8.0", "8.0"),
        ("9.0a+PTX 10.0", "10.0", "10.0"),
    ],
)
def test_a_floor_holds_its_own_capability_and_never_raises_specific_ptx(spec, minimum, expected):
    kept = archsel.select(spec, cuda="13.0").subset(minimum=minimum)
    assert kept.flags() == archsel.select(expected, cuda="13.0").flags()


def test_threads_start_with_cuda_11_2():
    with pytest.raises(archsel.ArchselError, match="has no --threads"):
        archsel.select("7.5", cuda="11.1").flags(threads=2)
    assert "threads" in " ".join(archsel.select("7.5", cuda="11.2").flags(threads=2))


def test_a_preset_takes_ptx():
    write("mine.yaml", "schema: 1\ntargets: 8.0 8.6\n")
    assert words(archsel.select("preset:./mine.yaml+PTX", cuda="13.0")) == "sm_80 sm_86 compute_86"


def test_a_plan_as_json_is_what_the_command_prints():
    printed = cli("flags", "8.0+PTX", "--cuda", "13.0", "--format", "json").stdout
    assert archsel.select("8.0+PTX", cuda="13.0").format("json") == printed.strip()


def test_an_empty_subset():
    plan = archsel.select("8.0", cuda="13.0").subset("9.0a")
    assert not plan
    assert not plan.supports("fp16")
    assert refusal(plan.flags).code == refusal(plan.format, "cmake").code == "empty-plan"
    assert "does not serve 8.0, 8.6" in cli_error("flags", "8.0", "--subset", "9.0a", expect=1)


@pytest.mark.parametrize(
    ("spec", "entries", "lost", "slowed"),
    [
        ("8.0 9.0", "9.0a", "8.0, 8.6, 8.9", None),
        ("8.0 9.0", "8.0+PTX", None, "9.0"),
        ("8.0 10.0", "8.6 10.0a", "8.0, 8.6, 8.9, 10.3, 10.7", None),
        ("8.7 12.0+PTX", "7.5+PTX", None, "8.7, 12.0, 12.1"),
        ("10.0+PTX", "10.0f", "11.0, 12.0, 12.1", None),
        ("8.0 9.0", "8.0 9.0", None, None),
    ],
)
def test_no_gpu_is_lost_in_silence(spec, entries, lost, slowed):
    notes = archsel.select(spec, cuda="13.5").subset(entries).notes
    said = {note.code: re.search(r"(?:serve|PTX for) (.*)", note.message)[1] for note in notes}
    assert (said.get("subset-loses-gpu"), said.get("subset-needs-jit")) == (lost, slowed)


def test_prefer_takes_no_plain_target():
    assert refusal(targets, "9.0", prefer="9.0").code == "bad-argument"


def test_prefer_with_ptx_upgrades_the_ptx_too():
    assert targets("8.0+PTX 12.0+PTX", prefer="12.0a+PTX") == "sm_80 sm_120a compute_80 compute_120a"
    assert targets("compute_120", prefer="12.0a+PTX") == "compute_120a"


@pytest.mark.parametrize(("plain", "warns"), [("8.0", False), ("9.0", False), ("10.0", True)])
def test_narrow_ptx_is_covered_only_from_below(plain, warns):
    assert ("narrow-ptx" in codes(archsel.select(f"9.0a+PTX {plain}+PTX", cuda="13.0"))) == warns


@pytest.mark.parametrize(
    ("spec", "rule", "expected"),
    [
        ("8.0+PTX 9.0a", "highest", "sm_80 sm_90a compute_90"),
        ("8.0 9.0a+PTX", "all", "sm_80 sm_90a compute_80 compute_90"),
        ("8.0+PTX 9.0+PTX", "none", "sm_80 sm_90"),
        ("compute_75 9.0+PTX", "none", "sm_90 compute_75"),
        ("compute_75 9.0", "highest", "sm_90 compute_75 compute_90"),
    ],
)
def test_ptx_rules(spec, rule, expected):
    assert targets(spec, ptx=rule) == expected


def test_capabilities():
    assert archsel.select("12.0a 9.0a 9.0+PTX compute_80", cuda="13.0").capabilities == (80, 90, 120)


def test_a_minimum_binds_what_the_code_is_compiled_from():
    assert refusal(targets, "9.0(7.5)", minimum="8.0").code == "below-minimum"
    plan = archsel.select(default="9.0(7.5)+PTX", minimum="8.0", cuda="13.0")
    assert plan.flags() == ["-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_80,code=compute_80"]


def test_below_the_minimum_names_the_projects_variable(monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5 8.0")
    assert "set MINE" in str(refusal(targets, minimum="8.0", variable="MINE"))
    monkeypatch.setenv("MINE", "7.5")
    assert "set MINE" not in str(refusal(targets, minimum="8.0", variable="MINE"))


def test_moved_ptx_never_lands_on_tegra():
    assert targets(default="5.2+PTX 6.0", minimum="5.3", cuda="12.8") == "sm_60 compute_60"
    assert targets("Auto", gpus="H100", cuda="11.7") == "compute_86"


def test_the_command_line_has_the_same_options():
    options = [
        "--variable",
        "MINE",
        "--minimum",
        "8.0",
        "--prefer",
        "9.0a",
        "--subset",
        "8.0 9.0a",
        "--format",
        "torch",
    ]
    assert cli("flags", *options, env={"MINE": "8.6 9.0"}).stdout == "8.0;9.0a\n"


def test_output_changes_only_when_the_flags_do(tmp_path):
    path = tmp_path / "new" / "nvcc.flags"
    assert cli("flags", "8.0", "--output", path).stdout == ""
    first = path.stat().st_mtime_ns
    cli("flags", "sm_80", "--output", path)
    cli_error("flags", "12.8", "--output", path)
    assert (path.stat().st_mtime_ns, path.read_text()) == (first, "-gencode=arch=compute_80,code=sm_80\n")
    cli("flags", "8.6", "--output", path)
    assert "sm_86" in path.read_text()
    assert list(path.parent.iterdir()) == [path]


def test_an_installed_torch_is_read_and_not_imported(monkeypatch, tmp_path):
    write("torch/__init__.py", "raise SystemExit('imported')")
    version = write("torch/version.py", "__version__ = '2.8.0'\ncuda = '12.8'\n")
    flags = "-gencode;arch=compute_70,code=sm_70;-gencode;arch=compute_90,code=[sm_90,compute_90]"
    write("torch/include/ATen/cuda/CUDAConfig.h", f'#define NVCC_FLAGS_EXTRA "{flags}"\n')
    monkeypatch.syspath_prepend(tmp_path)
    assert targets("preset:installed-torch") == "sm_90 compute_90"
    archsel.check_torch(archsel.select("8.0", cuda="12.1"))
    assert refusal(archsel.check_torch, archsel.select("8.0", cuda="13.0")).code == "torch-mismatch"
    version.write_text("__version__ = '2.8.0+cpu'\ncuda: Optional[str] = None\n")
    assert refusal(targets, "preset:installed-torch").code == "no-torch"
