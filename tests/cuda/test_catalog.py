import pytest
from support import data, targets

from archsel.cuda import catalog
from archsel.cuda.targets import Arch, version_text
from archsel.cuda.versions import parse_cuda

MEASURED = data("toolkits")["toolkits"]
each_toolkit = pytest.mark.parametrize("measured", MEASURED, ids=lambda measured: measured["cuda"])


@each_toolkit
def test_catalog_agrees_with_the_compiler(measured):
    version = parse_cuda(measured["cuda"])
    release = catalog.RELEASES[version]
    assert {f"sm_{arch}" for arch in catalog.TOOLKITS[version].archs} == set(measured["compiles"])
    assert version_text(release.ptx_isa) == measured["ptx_isa"]
    assert (release.gcc, release.clang) == (measured["gcc_max"], measured["clang_max"])
    assert release.cub == measured.get("cub_version", release.cub)
    for keyword in {"all", "all-major"} & set(measured):
        assert targets(keyword, measured["cuda"]).split() == measured[keyword]


@each_toolkit
def test_every_pair_that_compiled_is_accepted(measured):
    for virtual, reals in measured["legal_pairs"].items():
        for real in reals:
            assert targets(f"arch={virtual},code={real}", measured["cuda"]) in (real, f"{real}f")


def test_catalog_agrees_with_the_live_compiler(toolkit):
    assert catalog.TOOLKITS[toolkit.release].archs == toolkit.archs


def test_every_generation_member_exists():
    assert {Arch(number) for members in catalog.GENERATIONS.values() for number in members} <= catalog.ARCHS
