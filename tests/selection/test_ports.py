"""The ports in docs/ports.md, against what three projects' own logic gives."""

import re

import pytest
from support import ROOT, data

import archsel

PORTS = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", (ROOT / "docs/ports.md").read_text("utf-8"), re.S))
PROJECTS = {"flash_attn": "flash-attention", "llama_cpp": "llama.cpp", "tcnn_cmake": "tiny-cuda-nn"}


def meant_difference(case):
    """The targets that archsel adds and drops, for the reasons that the page gives."""
    asked = "".join(case["env"].values()) or "".join(case["gpus"])
    if case["project"] == "flash_attn" and asked == "86":
        return {"sm_86"}, set()
    if case["project"] == "tcnn_cmake" and case["cuda"] in ("11.8", "12.1"):
        return {"86;120": ({"compute_90"}, set()), "120": (set(), {"sm_90"}), "12.0": (set(), {"sm_90"})}.get(asked)
    return ({"compute_75"}, set()) if asked == "61;86" and case["cuda"] >= "13" else None


@pytest.mark.parametrize("case", data("ports")["cases"], ids=lambda case: f"{case['project']}-{case['cuda']}")
def test_a_port_of_five_lines_matches(case, monkeypatch):
    for name, value in case["env"].items():
        monkeypatch.setenv(name, value)
    code = PORTS[PROJECTS[case["project"]]]
    assert len(code.splitlines()) <= 5

    def select(*arguments, **options):
        return archsel.select(*arguments, cuda=case["cuda"], gpus=case["gpus"], **options)

    exec(code, scope := {"select": select, "given": case["env"].get("-DCMAKE_CUDA_ARCHITECTURES")})
    ours, theirs = set(map(str, scope["plan"].targets)), set(case["targets"])
    assert (ours - theirs, theirs - ours) == (meant_difference(case) or (set(), set()))
