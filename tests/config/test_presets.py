import sys
import zipfile
from pathlib import Path

import pytest
from support import cli, cli_json, codes, refusal, run, targets, write

import archsel
from archsel.config import preset
from archsel.cuda import catalog

MINE = 'schema: 1\ntargets:\n  ">=12.8": 8.0 12.0+PTX\n  12.1.1: [7.0, 8.0]\n  11: Volta\n'


@pytest.mark.parametrize(
    ("name", "cuda", "expected"),
    [
        ("pytorch", "11.8", "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"),
        ("pytorch", "12.6", "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"),
        ("PyTorch", "13.0", "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"),
        ("rapids", "13.0", "sm_75 sm_80 sm_86 sm_90a sm_100f sm_120 sm_120a compute_120"),
        ("pytorch", "12.9", "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"),
        ("rapids", "12.8", "sm_70 sm_75 sm_80 sm_86 sm_90a sm_100 sm_120a compute_120"),
        ("rapids", "12.2", "sm_70 sm_75 sm_80 sm_86 sm_90a compute_90"),
        ("jetson", "12.9", "sm_72 sm_87 sm_101"),
    ],
)
def test_shipped(name, cuda, expected):
    assert targets(f"preset:{name}", cuda) == expected


@pytest.mark.parametrize("name", preset.shipped())
def test_each_shipped_list_fits_its_toolkits_uncut(name):
    assert preset.load(name).source
    for toolkit in catalog.TOOLKITS.values():
        try:
            assert codes(archsel.select(f"preset:{name}", cuda=toolkit.version)) == []
        except archsel.ArchselError as error:
            assert error.code == "preset-lacks-toolkit"
            assert toolkit.release < (12, 9)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_file(tmp_path, encoding):
    (tmp_path / "My list.yaml").write_bytes(MINE.replace("\n", "\r\n").encode(encoding))
    spec = 'preset:"./My list.yaml";7.5'
    assert targets(spec, "12.9") == "sm_75 sm_80 sm_120 compute_120"
    assert targets(spec, "12.1") == "sm_70 sm_75 sm_80"
    assert targets(spec, "11.4") == "sm_70 sm_75 compute_70"
    error = refusal(targets, spec, "12.4")
    assert error.exit_code == 1
    assert ">=12.8; 12.1.1; 11" in str(error)


def test_a_file_as_it_is_pasted_and_typed():
    write("My lists/a b.yml", "description:\n" + MINE.replace(" ", "\xa0"))
    assert targets("preset:jetson preset:My lists/a b.yml 7.5") == "sm_75 sm_80 sm_87 sm_110 sm_120 compute_120"


def test_a_preset_may_name_another_beside_it(no_nvcc):
    write("lists/a.yaml", "schema: 1\ntargets: preset:b.yaml 9.0\n")
    other = write("lists/b.yaml", "schema: 1\ntargets: 8.0\n")
    assert targets("preset:lists/a.yaml", None) == "sm_80 sm_90"
    assert refusal(targets, "preset:pytorch", None).code == "no-nvcc"
    other.write_text("schema: 1\ntargets: preset:a.yaml\n")
    assert refusal(targets, "preset:lists/a.yaml").code == "circular-spec"


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("schema: 1\ntarget: 8.0\n", 2, "did you mean targets?"),
        ("schema: 2\ntargets: 8.0\n", 1, "schema: 1"),
        ("targets: 8.0\n", 1, "no `schema`"),
        ("", 1, "no `schema`"),
        ("schema: 1\ntargets: 8.0\ntargets: 9.0\n", 3, "repeated"),
        ("schema: 1\ntargets:\n", 2, "empty"),
        ("schema: 1\ntargets:\n  '>=13': 8.0\n  '<13': Ampre\n", 4, "Ampere"),
        ("schema: 1\ntargets:\n  '>=13': 8.0\n  '<13': 12.8\n", 4, "toolkit version"),
        ("schema: 1\ntargets:\n  >=12.8: 8.0\n", 3, "in quotes"),
        ("schema: 1\ntargets:\n  '=>12.8': 8.0\n", 3, "not a version specifier"),
        ("schema: 1\ntargets:\n\t'13': 8.0\n", 3, "indent with spaces"),
        ("schema: 1\ntargets: !!python/name:os.system\n", 2, "tag"),
        ("schema: 1\ntargets: 8.0\n---\ntargets: 9.0\n", 4, "second YAML document"),
    ],
)
def test_a_faulty_file_gets_its_line(text, line, said):
    write("p.yaml", text)
    error = refusal(targets, "preset:p.yaml")
    assert error.exit_code == 2
    assert f"p.yaml:{line}:" in str(error)
    assert said in str(error)


def test_unknown_presets():
    assert "did you mean pytorch?" in str(refusal(targets, "preset:pytorh"))
    assert refusal(targets, "preset:./gone.yaml").code == "missing-file"


def test_the_command():
    listed = [entry["name"] for entry in cli_json("presets")["presets"]]
    assert listed == ["consumer", "datacenter", "jetson", "pytorch", "rapids", "installed-torch"]
    assert "7.5 8.0 8.6 9.0 10.0 12.0" in cli("presets", "pytorch").stdout
    assert cli_json("presets", write("p.yaml", MINE))["targets"]["11"] == "Volta"


def test_two_files_with_one_name_are_no_circle():
    write("base.yaml", "schema: 1\ntargets: 8.0")
    for name in ("a/base.yaml", "a/b/top.yaml"):
        write(name, "schema: 1\ntargets: preset:../base.yaml")
    assert targets("preset:a/b/top.yaml") == "sm_80"


def test_auto_means_the_same_inside_a_preset():
    write("p.yaml", "schema: 1\ntargets: Auto 12.0")
    assert refusal(targets, "preset:p.yaml", gpus="V100, H100").code == "unsupported-gpu"
    assert targets("preset:p.yaml", gpus="H100") == "sm_90 sm_120 compute_90"


@pytest.mark.slow
def test_a_wheel_carries_the_presets(wheelhouse):
    zipfile.ZipFile(next(wheelhouse.glob("*.whl"))).extractall("site")
    shown = run(sys.executable, "-m", "archsel", "presets", env={"PYTHONPATH": "site"}).stdout
    assert all(name in shown for name in preset.shipped()) and len(preset.shipped()) == 5


@pytest.mark.parametrize(
    "saved",
    [
        b"```yaml\nschema: 1\ntargets: 8.6\n```\n",
        b"\n``` yaml title=mine\r\nschema: 1\r\ntargets: 8.6\r\n```",
        b"# ours\n~~~\nschema: 1\ntargets: 8.6\n~~~\n",
        b"  ````\n  schema: 1\n  targets: 8.6\n  ````\n",
        "```\nschema: 1\ntargets: 8.6\n```".encode("utf-8-sig"),
        "```\nschema: 1\ntargets: 8.6\n```".encode("utf-16"),
    ],
    ids=range(6),
)
def test_a_markdown_fence_changes_nothing(saved):
    Path("mine.yaml").write_bytes(saved)
    assert targets("preset:mine.yaml") == "sm_86"


def test_a_fence_inside_a_value_stays():
    write("mine.yaml", "schema: 1\ndescription: |\n  ```\n  ours\n  ```\ntargets: 8.6")
    assert cli_json("presets", "mine.yaml")["description"] == "```\nours\n```"


def test_text_outside_a_fence_is_blamed():
    write("mine.yaml", "Here it is\n```yaml\nschema: 1\ntargets: 8.6\n```\n")
    assert "outside the Markdown fence" in str(refusal(targets, "preset:mine.yaml"))
