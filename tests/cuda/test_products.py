import pytest
from support import data, refusal

import archsel
from archsel.cuda import models
from archsel.cuda.products import MODELS
from archsel.spec.gpus import parse_machines


def capabilities(text):
    return [machine.capability for machine in parse_machines(text)[0]]


NAMES = {
    "NVIDIA A100-SXM4-80GB": 80,
    "NVIDIA A100 80GB PCIe": 80,
    "NVIDIA H100 80GB HBM3": 90,
    "NVIDIA GH200 144G HBM3e": 90,
    "NVIDIA H20-3e": 90,
    "Tesla V100-SXM2-16GB": 70,
    "rtx 4090": 89,
    "rtx3080ti": 86,
    "4090": 89,
    "NVIDIA GeForce RTX 4090 D": 89,
    "NVIDIA GeForce RTX 4070 Ti SUPER": 89,
    "NVIDIA GeForce RTX 3050 6GB Laptop GPU": 86,
    "NVIDIA GeForce RTX 2050": 86,
    "GeForce GTX 960M": 50,
    "NVIDIA RTX 6000 Ada Generation": 89,
    "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition": 120,
    "Quadro RTX 6000": 75,
    "A6000": 86,
    "DGX Spark": 121,
    "Jetson AGX Orin": 87,
    "Orin (nvgpu)": 87,
    "Jetson Nano": 53,
    "Jetson Orin Nano": 87,
    "T4": 75,
    "T4000": 110,
    "A10": 86,
    "Hopper": 90,
    "sm_86": 86,
    "9": 90,
    "(8, 9)": 89,
    "NVIDIA GeForce RTX 3050 A Laptop GPU": 89,
    "NVIDIA GeForce RTX 5090 D v2": 120,
    "NVIDIA GeForce MX570 A": 86,
    "NVIDIA A100-PG509-200": 80,
    "ASUS ROG Strix RTX 4090 OC": 89,
    "GTX 960 Mobile": 50,
    "GRID RTX6000P-24Q": 75,
    "NVIDIA RTX6000-Ada-48Q": 89,
    "NVIDIA RTXA6000-48Q": 86,
    "NVIDIA H100-1-10C": 90,
    "gpu:t4:2(IDX:0,2)": 75,
    "gpu:p40:8": 61,
    "H100 x8": 90,
    "4 x Tesla V100": 70,
    "HGX B200": 100,
    "Standard_NC24ads_A100_v4": 80,
    "Tesla-V100-SXM2-16GB-N": 70,
    "Quadro K2200": 50,
    "GeForce GTX TITAN Black": 35,
    "01:00.0 VGA compatible controller: NVIDIA Corporation GP107M [GeForce GTX 1050 Ti Mobile] (rev a1)": 61,
    "GPU 0: Tesla T4 (UUID: GPU-a100-4090)": 75,
    "Ada RTX 4000": 89,
    "Jetson Xavier NX": 72,
    "RTX 4090.": 89,
}


@pytest.mark.parametrize(("name", "capability"), NAMES.items())
def test_names(name, capability):
    assert capabilities(name) == [capability]


@pytest.mark.parametrize("case", data("gpu-names")["cases"], ids=lambda case: case["name"])
def test_recorded_names(case):
    if case["capability"]:
        assert capabilities(case["name"]) == [int(case["capability"].replace(".", ""))]
    else:
        assert refusal(capabilities, case["name"]).exit_code == 2


def test_every_listed_product_finds_itself_or_says_that_it_is_ambiguous():
    ambiguous = set()
    for model in MODELS:
        try:
            assert capabilities(model.name) == [model.capability], model
        except archsel.ArchselError as error:
            assert (error.code, str(model) in str(error)) == ("ambiguous-gpu", True)
            ambiguous.add(model.name)
    sold_with_several_chips = {"GT 630", "GT 640", "GT 730", "GT 640M LE", "GT 730M", "GT 740M", "GTX 860M"}
    assert ambiguous == sold_with_several_chips | {"Quadro 4000", "Quadro 5000", "Quadro 6000"}


def test_lists_as_they_are_pasted():
    listing = (
        "GPU 0: NVIDIA A30 (UUID: GPU-1)\r\n  MIG 1g.6gb Device  0: (UUID: MIG-2)\r\nGPU 1: Tesla T4 (UUID: GPU-3)"
    )
    assert (
        capabilities(listing)
        == capabilities("name\nNVIDIA A30\nTesla T4\n")
        == capabilities("['A30', 'T4']")
        == [80, 75]
    )


def test_a_name_is_echoed_as_it_was_typed():
    assert archsel.check("8.9", cuda="12.8", gpus="rtx4070ti").gpus[0].name == "rtx4070ti"


def test_only_a_slip_in_the_letters_gets_a_suggestion():
    assert "did you mean RTX 4090?" in str(refusal(capabilities, "RXT 4090"))
    for name in ("RTX 6090", "GTX 1090", "H10", "A200", "Titan W", "MI100"):
        assert "did you mean" not in str(refusal(capabilities, name))


def test_an_ambiguous_name_lists_the_choices():
    error = refusal(capabilities, "RTX 6000")
    assert error.code == "ambiguous-gpu"
    assert all(f"({capability})" in str(error) for capability in ("7.5", "8.6", "8.9", "12.0"))


@pytest.mark.parametrize(
    "name",
    [
        "A1",
        "H1000",
        "RTX 6090",
        "MI300X",
        "NVIDIA",
        "12.8",
        "580",
        "Blackwell",
        "RTX 3000",
        "Kepler",
        "Apple M4",
        "Intel Arc Pro A40",
        "a2-highgpu-1g",
        "p4d.24xlarge",
        "A100 H100",
        "RTX A6000 Ada",
        "Radeon 780M",
    ],
)
def test_other_names_are_never_guessed(name):
    assert refusal(capabilities, name).exit_code == 2


def test_every_choice_that_is_offered_is_accepted():
    names = [*(" ".join(model.name.split()[-2:]) for model in MODELS), "TITAN X", "Ampere", "6000"]
    for choices in (found for name in names if not models.only_one(found := models.candidates(name))):
        for choice in choices:
            assert models.find(str(choice)).capability == choice.capability
    assert models.find("Titan X Pascal").capability == 61
