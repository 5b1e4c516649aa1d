"""Truncated, damaged and oversized files."""

import io
import os
import random
import struct
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from support import archive, capped, cli, cli_error, refusal, run, wheel, windows_image

import archsel
from archsel.binary.fatbin import MAGIC

pytestmark = pytest.mark.slow


def sample(built, name):
    members = {"k.fatbin": built["k.fatbin"], "x.py": b"x", "k.cubin": built["k.cubin"]}
    if name in ("k.dll", "k.obj"):
        windows_image("k.dll", built["rdc.so"])
    elif name not in built:
        (wheel if name.endswith(".whl") else archive)(name, members)
    return built.get(name) or Path(name).read_bytes()


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
def test_a_long_member_is_read_right(built, compression):
    content = built["k.fatbin"] + (bytes(100_001) + built["k.fatbin"]) * 50
    report = archsel.inspect(wheel("a.whl", {"k.fatbin": content}, compression), gpus="T4")
    assert report.files[0].counts == {"sm_80": 51, "compute_80": 51}
    content = bytearray(Path("a.whl").read_bytes())
    content[content.rindex(b"PK\x01\x02") + 16] ^= 1
    Path("a.whl").write_bytes(content)
    assert "checksum" in str(refusal(archsel.inspect, "a.whl"))


@pytest.mark.parametrize(
    "name", ["mixed.so", "one.o", "both.a", "k.fatbin", "k.cubin", "a.whl", "a.tar.gz", "a.tar.zst"]
)
def test_a_truncated_file_is_an_error_that_names_it(built, name):
    content = sample(built, name)
    cuts = [0, 3, 20, len(content) - 2, *random.Random(name).sample(range(100, len(content) - 2), 40)]
    for length in cuts + [content.rfind(b"two.o/")] * (name == "both.a"):
        Path(name).write_bytes(content[:length])
        error = refusal(archsel.inspect, name)
        assert (error.code, name in str(error)) == ("corrupt-file", True), length


def test_a_wiped_container_is_no_short_list(built):
    content = bytearray(built["mixed.so"])
    at = content.rindex(b"\x50\xed\x55\xba\x01\x00\x10\x00")
    size = 16 + struct.unpack_from("<Q", content, at + 8)[0]
    content[at : at + size] = bytes(size)
    Path("k.so").write_bytes(content)
    assert refusal(archsel.inspect, "k.so").code == "corrupt-file"


@pytest.mark.parametrize(
    "name",
    [
        "rdc.so",
        "three.o",
        "both.a",
        "k.fatbin",
        "k.cubin",
        "k.ptx",
        "k.dll",
        "k.obj",
        "a.whl",
        "a.tar",
        "a.tar.gz",
        "a.tar.xz",
        "a.tar.bz2",
        "a.tar.zst",
    ],
)
def test_fuzzed_files_give_a_report_or_an_archsel_error(built, name):
    original = sample(built, name)
    marks = [
        0,
        max(0, len(original) - 2500),
        max(0, len(original) - 250),
        max(0, original.rfind(b"\x50\xed\x55\xba\x01")),
    ]
    rng, outcomes = random.Random(name), Counter()
    for _ in range(int(os.environ.get("ARCHSEL_FUZZ_ROUNDS", 300))):
        content = bytearray(original)
        for _ in range(rng.randint(1, 4)):
            at = (rng.choice(marks) + rng.randrange(rng.choice([128, 2500]))) % len(content)
            patch = rng.choice([rng.randbytes(1), b"\xff" * 4, bytes(4), rng.randbytes(8)])
            content[at : at + len(patch)] = patch
        Path(name).write_bytes(content)
        try:
            outcomes[
                bool(str(archsel.inspect(name, gpus=["H100", "A100"], require="8.0", sizes=True, driver=535)))
            ] += 1
        except archsel.ArchselError as error:
            assert name in str(error)
            outcomes[error.code] += 1
    assert outcomes[True] or ".tar." in name  # whose checksums catch nearly all
    assert outcomes["corrupt-file"] or name == "k.ptx"


def test_a_tar_that_is_cut_between_members(built):
    content = archive("a.tar", {"a.fatbin": built["k.fatbin"], "b.fatbin": built["k.fatbin"]})
    Path("a.tar").write_bytes(content[: content.index(b"b.fatbin")])
    assert refusal(archsel.inspect, "a.tar").code == "corrupt-file"


def test_limits_hold_for_a_whole_file():
    member = struct.pack("<4sHHQ", MAGIC, 1, 16, 0) * 90_000
    header = b"a.o/".ljust(48) + str(len(member)).encode().ljust(10) + b"`\n"
    Path("x.a").write_bytes(b"!<arch>\n" + (header + member) * 3)
    assert "200,000 images" in cli_error("inspect", "x.a", preexec_fn=capped)
    nested = b""
    for _ in range(7):
        nested = archive("deep.tar", {"inner": nested})
    assert "nested more than 6" in cli_error("inspect", "deep.tar", preexec_fn=capped)
    with zipfile.ZipFile(inner := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("k.so", MAGIC + bytes(300 << 20))
    assert "200 times its size" in cli_error(
        "inspect", wheel("bomb.whl", {"a.zip": inner.getvalue()}), preexec_fn=capped
    )


def test_no_shape_of_folder_gives_a_traceback(built, monkeypatch, tmp_path):
    Path("k.fatbin").write_bytes(built["k.fatbin"])
    Path("self").symlink_to("self")
    for _ in range(1200):
        os.mkdir("d")
        monkeypatch.chdir("d")
    monkeypatch.chdir(tmp_path)
    assert "k.fatbin" in cli("inspect", ".", preexec_fn=capped).stdout
    run("rm", "-r", "d")  # pytest's own cleaning recurses
