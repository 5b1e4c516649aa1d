import pytest
from support import refusal

from archsel.cuda.products import PRODUCTS, find_gpus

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
}


@pytest.mark.parametrize(("name", "capability"), NAMES.items())
def test_names(name, capability):
    assert [gpu.capability for gpu in find_gpus(name, [])] == [capability]


def test_every_listed_product_finds_itself():
    for capability, models in PRODUCTS.items():
        assert {gpu.capability for gpu in find_gpus(models, [])} == {capability}


def test_an_ambiguous_name_lists_the_choices():
    error = refusal(find_gpus, "RTX 6000", [])
    assert error.code == "ambiguous-gpu"
    assert all(f"({capability})" in str(error) for capability in ("7.5", "8.6", "8.9", "12.0"))


@pytest.mark.parametrize(
    "name", ["A1", "H1000", "RTX 6090", "MI300X", "NVIDIA", "12.8", "580", "Blackwell", "RTX 3000"]
)
def test_other_names_are_never_guessed(name):
    assert refusal(find_gpus, name, []).exit_code == 2
