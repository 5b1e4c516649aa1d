import shutil

import pytest
from support import KERNEL, cli, refusal, run, write

import archsel
from archsel.plan.plan import spelled


def said(spec, format, cuda="13.0", **options):
    text, notes = spelled(archsel.select(spec, cuda=cuda, **options), format)
    return text, [f"{note.severity} {note.code}" for note in notes]


@pytest.mark.parametrize(
    ("format", "text", "notes"),
    [
        ("clang", "--offload-arch=sm_80 --offload-arch=sm_90 --no-cuda-include-ptx=all --cuda-include-ptx=sm_90", []),
        ("xla", "sm_80,compute_90", []),
        ("numbers", "80,90", ["note ptx-not-said"]),
        ("dotted", "8.0,9.0", ["note ptx-not-said"]),
    ],
)
def test_formats(format, text, notes):
    assert said("8.0 9.0+PTX", format) == (text, notes)
    assert cli("flags", "8.0 9.0+PTX", "--cuda", "13.0", "--format", format).stdout == f"{text}\n"


def test_bare_numbers_keep_suffixes_and_capabilities_with_only_ptx():
    assert said("compute_75 9.0a compute_90", "numbers")[0] == "75,90a"
    assert said("10.0f", "dotted") == ("10.0f", [])


@pytest.mark.parametrize("format", ["torch", "clang", "xla"])
@pytest.mark.parametrize("spec", ["10.0f", "compute_80", "8.6(8.0)"])
def test_what_cannot_be_said_is_an_error(spec, format):
    assert refusal(said, spec, format).code == "cannot-express"


@pytest.mark.parametrize(
    ("spec", "cuda", "options", "text", "notes"),
    [
        ("All", "13.0", {}, "7.5;8.0;8.6;8.7;8.9;9.0;10.0;10.3;11.0;12.0+PTX;12.1", ["note torch-refuses"]),
        ("preset:jetson", "12.9", {}, "7.2;8.7", ["note torch-refuses"]),
        ("8.0 10.1", "12.8", {}, "8.0;10.1", ["warning torch-refuses"]),
        ("Auto", "13.5", {"gpus": "Rubin"}, "10.7+PTX", ["warning torch-refuses"]),
        ("8.0 9.0+PTX", "11.7", {"drop_unsupported": True}, "8.0;8.6+PTX", ["note added-target"]),
        ("Auto", "12.4", {"gpus": "RTX 5060"}, "9.0+PTX", ["note added-target"]),
        ("9.0+PTX", "13.0", {"prefer": "9.0a"}, "9.0+PTX;9.0a", ["note added-target"]),
    ],
)
def test_torch_gets_what_it_accepts(spec, cuda, options, text, notes):
    assert said(spec, "torch", cuda, **options) == (text, notes)


def test_ptx_that_is_left_out_for_torch_moves():
    write("p.yaml", "schema: 1\ntargets: 9.0 10.7+PTX")
    with pytest.warns(archsel.ArchselWarning, match="sm_107"):
        assert archsel.select("preset:p.yaml", cuda="13.5").format("torch") == "9.0+PTX"


def test_a_real_clang_embeds_exactly_the_plan(toolkit):
    clang = next(filter(None, map(shutil.which, ["clang++-20", "clang++-19"])), None)
    if not clang or toolkit.release >= (13, 0):
        pytest.skip("needs clang 19 or 20, and CUDA 12")
    root = toolkit.nvcc.removesuffix("/bin/nvcc")
    plan = archsel.select("8.0 8.6+PTX 9.0a", nvcc=toolkit.nvcc)
    launch = 'struct dim3 { int x, y, z; }; extern "C" int cudaLaunchKernel(void*, dim3, dim3, void**, long, void*);\n'
    source = write("k.cu", "#define __global__ __attribute__((global))\n" + launch + KERNEL)
    options = ["-nocudainc", "-nocudalib", "--cuda-feature=+ptx80", "-Wno-unknown-cuda-version"]
    listing = run(
        clang,
        *plan.format("clang").split(),
        *options,
        f"--cuda-path={root}",
        "-c",
        source,
        env={"PATH": f"{root}/bin:/usr/bin"},
    )
    assert archsel.inspect("k.o").files[0].targets == tuple(map(str, plan.targets)), listing
