import pytest
from support import words

import archsel
from archsel.cuda import catalog
from archsel.cuda.targets import Arch, machine_code, ptx
from archsel.plan.plan import picks_of
from archsel.plan.retarget import Wanted, retarget
from archsel.spec.grammar import parse


def given(call, spec, cuda=(13, 0), **options):
    plan = archsel.select(spec, cuda=catalog.TOOLKITS[cuda].version, **options)
    asked = [target for token in parse(call).tokens for target in token.targets]
    return " ".join(map(str, retarget(asked, Wanted.of(picks_of(plan)), plan.toolkit)))


@pytest.mark.parametrize(
    ("call", "spec", "expected"),
    [
        ("9.0a 10.0a", "8.0 9.0+PTX", "sm_90a"),
        ("10.0a 9.0a", "8.9+PTX", "sm_90a"),
        ("10.0f 12.0a", "10.3 12.1", "sm_100f"),
        ("12.0a 12.1a", "12.0f", "sm_120a sm_121a"),
        ("10.1a", "11.0", "sm_110a"),
        ("8.0 9.0", "9.0a", "sm_90a"),
        ("", "8.6 10.0f", "sm_86 sm_100f"),
        ("7.5 8.0 9.0", "8.9", "sm_80"),
        ("7.5 8.0 9.0a", "8.6 8.9 9.0+PTX", "sm_80 sm_90a compute_80"),
        ("8.0", "8.7", "sm_87"),
        ("8.6(5.0)", "8.6", "sm_86"),
        ("8.6(8.0)", "8.9+PTX", "sm_86 compute_80"),
        ("3.0 3.5 5.2+PTX", "7.5 9.0+PTX", "sm_75 sm_90 compute_90"),
        ("compute_80", "9.0", "sm_90"),
        ("", "7.5+PTX 9.0", "sm_75 sm_90 compute_90"),
        ("8.0 9.0a", "compute_90", "compute_90"),
        ("10.0 10.3", "10.0f", "sm_100f"),
    ],
)
def test_the_rule(call, spec, expected):
    assert given(call, spec) == expected


def test_ptx_that_would_have_run_keeps_its_architecture():
    plan = archsel.select("9.0+PTX", cuda="13.0")
    targets = retarget([ptx(Arch(80))], Wanted.of(picks_of(plan)), plan.toolkit)
    assert targets == [machine_code(Arch(90), Arch(80)), ptx(Arch(80))]


def test_a_gpu_newer_than_the_toolkit_is_still_served():
    assert given("8.0 9.0a", "Auto", (12, 4), gpus="RTX 5090") == "compute_90"
    assert given("8.0 10.0a", "Auto", (12, 8), gpus="B300") == words(archsel.select("10.0+PTX", cuda="12.8"))


def test_a_file_for_gpus_that_the_toolkit_lacks_gets_nothing():
    assert given("10.0a", "9.0", (12, 4)) == ""
