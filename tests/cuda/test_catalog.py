import pytest
from support import data, targets

from archsel.cuda import catalog, drivers, pytorch
from archsel.cuda.machines import Gpu, Machine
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


def test_the_driver_of_each_toolkit():
    """From NVIDIA's release notes."""
    notes = """8.0 367 9.0 384 9.1 390 9.2 396 10.0 410 10.1 418 10.2 440 11.0 450 11.1 455 11.2 460 11.3 465 11.4 470
    11.5 495 11.6 510 11.7 515 11.8 520 12.0 525 12.1 530 12.2 535 12.3 545 12.4 550 12.5 555 12.6 560 12.8 570
    12.9 575 13.0 580 13.1 590 13.2 595 13.3 610 13.4 615 13.5 620"""
    assert [word for v, row in catalog.RELEASES.items() for word in (version_text(v), str(row.driver))] == notes.split()


@pytest.mark.parametrize(("isa", "cuda"), [((7, 8), (11, 8)), ((8, 0), (12, 0)), ((8, 7), (12, 8)), ((10, 1), (14, 1))])
def test_the_first_cuda_that_reads_a_ptx_version(isa, cuda):
    assert drivers.toolkit_of_ptx(isa) == cuda


def test_a_pytorch_build_has_its_first_and_last_release():
    rows = [build for build in pytorch.BUILDS if build.name == "cu129" and pytorch.LINUX in build.platforms]
    releases = map(pytorch.parse_release, ("2.7.1", "2.8.0", "2.12.0", "2.12.1+cu126", "2.13.0a0", "2.14.0", "3"))
    assert [any(row.has(release) for row in rows) for release in releases] == [0, 1, 0, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("gpu", "platform", "is_served"),
    [(Gpu(90, "H100"), None, True), (Gpu(90, "GH200"), None, False), (Gpu(90, "H100"), pytorch.ARM, False)],
)
def test_pytorchs_build_for_cuda_11_is_not_offered_on_arm(gpu, platform, is_served):
    assert pytorch.BUILDS[0].serves(Machine(gpu, None), platform) == is_served
