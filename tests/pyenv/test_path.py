"""doctor judges the files that the environment's Python would import."""

import json
import os
import sys
from pathlib import Path

import pytest
from environments import SUFFIX, put, venv
from support import fatbin, wheel, write

import archsel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the layouts are Linux's")
GOOD, BAD = fatbin(80), fatbin(90)


def verdicts(environment="env"):
    return {f"{p.name} {p.version}": p.gpus[0].verdict for p in archsel.doctor(environment, gpus="A100").packages}


def package(site, name, content, version="1.0"):
    return put(site, name, {f"{name}/__init__.py": b"raise SystemExit(1)", f"{name}/_C.so": content}, version)


def test_pythonpath_comes_first_and_no_command_could_replace_it(monkeypatch):
    package(venv(), "ext", GOOD), package("module", "ext", BAD, "2.0")
    monkeypatch.setenv("PYTHONPATH", "module")
    (found,) = archsel.doctor("env", gpus="A100").packages
    assert (found.version, found.gpus[0].commands, "PYTHONPATH" in found.gpus[0].fix) == ("2.0", [], True)


def test_a_checkout_on_pythonpath_hides_the_installed_copy(monkeypatch):
    package(venv(), "ext", BAD), write("checkout/ext/__init__.py", "")
    monkeypatch.setenv("PYTHONPATH", "checkout")
    assert verdicts() == {}


def test_the_users_site_counts_where_the_python_reads_it(monkeypatch):
    monkeypatch.setenv("PYTHONUSERBASE", os.path.abspath("home"))
    monkeypatch.delenv("PYTHONNOUSERSITE", raising=False)
    site = venv()
    package(Path("home", site.relative_to(Path("env").absolute())), "ext", BAD)
    assert verdicts() == {}
    venv("env", "--without-pip", "--system-site-packages")
    assert verdicts()["ext 1.0"] == "none"


def test_a_pth_file_brings_packages_and_eggs():
    site, other = venv(), venv("base")
    package(other, "bad", BAD), package(other, "good", GOOD)
    wheel(site / "zipped-2.0-py3.egg", {"k.so": BAD})
    write(site / "open-3.0-py3.egg/k.so", "").write_bytes(BAD)
    write(site / "unlisted-4.0-py3.egg/k.so", "").write_bytes(BAD)
    write(site / "more.pth", f"{other}\n./zipped-2.0-py3.egg\n./open-3.0-py3.egg\nimport sys; print('noise', end='')\n")
    expected = {"bad 1.0": "none", "good 1.0": "jit", "zipped 2.0": "none", "open 3.0": "none"}
    assert verdicts() == verdicts(site) == expected
    eggs = [found for found in archsel.doctor("env", gpus="A100").packages if found.name in ("zipped", "open")]
    assert [found.gpus[0].commands for found in eggs] == [[], []]  # the index's package of that name may be another's


def test_what_nothing_can_import_does_not_count():
    site = venv()
    write(site / "~orch/lib/k.so", "").write_bytes(BAD)
    put(site, "ext", {f"ext/_C{SUFFIX}": BAD, "ext/_C.cpython-38-x86_64-linux-gnu.so": GOOD})
    assert verdicts() == {"ext 1.0": "none"}


def test_a_file_in_the_working_folder_is_never_run():
    venv(), [write(f"{name}.py", "open('ran', 'w')") for name in ("json", "site", "os")]
    assert (verdicts(), os.path.exists("ran")) == ({}, False)


def test_condas_link_to_its_python_folder():
    site = Path("c/lib/python3.11/site-packages")
    package(site, "bad", BAD), Path("c/lib/python3.1").symlink_to("python3.11")
    record = {"name": "bad", "version": "1.0", "files": ["lib/python3.11/site-packages/bad/_C.so"]}
    write("c/conda-meta/bad-1.0-0.json", json.dumps(record))
    report = archsel.doctor("c", gpus="A100")
    assert ("(Python 3.11)" in str(report), len(report.packages)) == (True, 1)


def test_meson_pythons_build_folder_may_lie_elsewhere(tmp_path):
    loader = f"finder = dict(\n    key=\n        '{tmp_path}/out',\n)\n"
    info = put(venv(), "ext", {"_ext_editable_loader.py": loader.encode()})
    write(
        info / "direct_url.json", json.dumps({"url": Path("src").absolute().as_uri(), "dir_info": {"editable": True}})
    )
    write("src/meson.build", ""), write("out/ext.so", "").write_bytes(BAD)
    write("out/meson-info/intro-install_plan.json", json.dumps({"targets": {f"{tmp_path}/out/ext.so": {}}}))
    assert verdicts() == {"ext 1.0": "none"}


def test_a_site_that_is_named_directly_is_only_read():
    site = venv()
    write(site / "hook.pth", f"import os; os.mkdir({os.path.abspath('ran')!r})")
    assert (verdicts(site), os.path.exists("ran")) == ({}, False)
    assert (verdicts(), os.path.exists("ran")) == ({}, True)
