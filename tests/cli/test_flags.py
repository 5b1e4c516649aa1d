import json

import pytest
from support import cli, cli_error


def test_results_on_stdout_and_remarks_on_stderr():
    result = cli("flags", "Blackwell", "10.0f", "--cuda", "12.9", "--format", "cmake", "--explain")
    assert result.stdout == "100f-real;103-real;120-real;121-real;121-virtual\n"
    assert "sm_100f      Blackwell, 10.0f" in result.stderr
    assert "sm_100 from Blackwell gave way to sm_100f" in result.stderr


def test_json_with_every_extra():
    options = ["--format", "json", "--threads", "2", "--half-defines", "--cub-namespace", "mine", "--cuda", "12.3"]
    document = json.loads(cli("flags", *options, "--", "-gencode arch=compute_80,code=sm_80").stdout)
    assert (document["schema"], document["targets"], document["source"]) == (1, ["sm_80"], "argument")
    assert document["flags"][:3] == [
        "-gencode=arch=compute_80,code=sm_80",
        "--threads=2",
        "-DCUB_WRAPPED_NAMESPACE=mine",
    ]
    assert "-D__CUDA_NO_HALF_OPERATORS__" in document["flags"]
    assert [note["code"] for note in document["notes"]] == ["unknown-cub"]


@pytest.mark.parametrize(
    ("arguments", "exit_code", "code"),
    [
        ("6.1 --cuda 13.0", 1, "unsupported-target"),
        ("8.0 --cuda 11.4 --cub-namespace x", 1, "old-cub"),
        ("12.8", 2, "toolkit-version"),
        ("8.0 --nvcc /nowhere", 2, "bad-nvcc-path"),
        ("8.0 --nvcc /bin/true", 2, "bad-nvcc-path"),
        ("8.0 --gpu Voodoo", 2, "unknown-gpu"),
        ("10.0f --cuda 13.0 --format torch", 2, "cannot-express"),
        ("8.0 --format cmake --half-defines", 2, "cannot-express"),
        ("Auto --fallback none", 3, "no-gpu"),
        ("7.0 --cuda 10.2 --cub-namespace x", 3, "no-cub"),
    ],
)
def test_errors(arguments, exit_code, code):
    assert f"error[{code}]" in cli_error(
        "flags", *arguments.split(), expect=exit_code, env={"CUDA_VISIBLE_DEVICES": ""}
    )


def test_a_spec_cannot_drive_the_terminal():
    assert "\x1b" not in cli_error("flags", "\x1b]0;x\x07")
