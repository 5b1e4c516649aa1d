"""Sizes, baselines, and reports on many files."""

import random
from pathlib import Path

import pytest
from support import NVCC, cli_json, codes, fatbin, gencode, run, wheel, write

import archsel


@pytest.mark.slow
def test_packed_bytes_is_what_the_wheel_loses():
    numbers = random.Random(1)
    body = "".join(f"x[{numbers.randrange(999)}] = sinf(x[{n}] * {numbers.random()}f);" for n in range(150))
    write("k.cu", f"__global__ void k(float* x) {{ {body} }}")
    for name, spec in {"all": "8.0 9.0+PTX", "less": "9.0+PTX"}.items():
        run(NVCC, *gencode(spec), "-c", "k.cu")
        wheel(f"{name}.whl", {"k.so": Path("k.o").read_bytes()})
    rows = {row["target"]: row for row in cli_json("inspect", "all.whl", "--sizes")["sizes"]}
    saved = Path("all.whl").stat().st_size - Path("less.whl").stat().st_size
    assert rows["sm_80"]["packed_bytes"] == pytest.approx(saved, rel=0.15)
    assert (rows["sm_80"]["loses"], rows["sm_90"]["loses"], rows["sm_90"]["needs_jit"]) == (
        ["8.0", "8.6", "8.9"],
        [],
        ["9.0"],
    )
    assert {row.packed_bytes for row in archsel.inspect("k.o", sizes=True).sizes} == {None}


def test_ptx_that_other_ptx_covers_is_dead_weight():
    Path("k.fatbin").write_bytes(fatbin(80, 86))
    report = archsel.inspect("k.fatbin", sizes=True)
    assert [(row.target, row.bytes, row.loses) for row in report.sizes] == [
        ("compute_80", 80, ("8.0",)),
        ("compute_86", 80, ()),
    ]
    assert (codes(report), "compute_86" in report.notes[0].message, "#" * 24 in str(report)) == (
        ["dead-weight"],
        True,
        True,
    )
    Path("k.fatbin").write_bytes(fatbin(80, 86) + fatbin(86))
    assert codes(archsel.inspect("k.fatbin", sizes=True)) == []


def test_a_baseline_counts_the_best_alternative():
    old = wheel("old.whl", {"k_cuda118.so": fatbin(50), "k_cuda128.so": fatbin(70)})
    new = wheel("new.whl", {"k_cuda126.so": fatbin(60), "k_cuda130.so": fatbin(75)})
    report = archsel.inspect(new, baseline=old)
    assert (report.baseline.gained, report.baseline.lost) == (
        ("compute_60", "compute_75"),
        ("compute_50", "compute_70"),
    )
    (loss,) = report.notes
    assert (loss.code, loss.message.partition(" were")[0]) == (
        "lost-gpu",
        "GTX 750 (5.0), GTX 980 (5.2) and Jetson Nano (5.3)",
    )
    assert archsel.inspect(old, baseline=new)
    assert not archsel.inspect(wheel("two.whl", {"a.so": fatbin(60), "b.so": fatbin(75)}), baseline=new)


def test_many_files_against_many_gpus_give_one_table_and_one_finding():
    path = wheel("a-long-name.whl", {f"m{n}.so": fatbin(80) for n in range(9)})
    text = str(archsel.inspect(path, gpus="T4, V100, A100"))
    assert text.count("a-long-name.whl") == 2 and text.count("error[") == 1
    assert "m8.so  none  none  jit" in text and "(m0.so, m1.so, m2.so and 6 more)" in text
