"""The folders are the architecture. docs/architecture.md has their order."""

import ast
import re
from importlib.util import resolve_name

from support import ROOT

PACKAGE = ROOT / "archsel"
PURE = ("text", "diagnostics", "cuda", "spec", "plan", "calls", "failures")


def imports(path):
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_a_folder_imports_only_from_the_rows_above_its_own():
    table = (ROOT / "docs/architecture.md").read_text("utf-8").split("## ")[1]
    rows = re.findall(r"^\| (`[^|]*`) \|", table, re.M)
    rank = {name: index for index, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    assert set(rank) == {path.stem for path in PACKAGE.iterdir() if not path.name.startswith("__")} - {"py"}
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in set(imports(path)) - {"archsel.__version__"} if own in rank else ():
            top, *rest = name.split(".")
            assert top != "archsel" or rest[0] == own or rank[rest[0]] < rank[own], f"{path} imports {name}"
            assert top != "click" or own == "cli", path
            assert top != "subprocess" or path.name == "children.py", path
            assert top not in ("os", "sys", "pathlib") or own not in PURE, path


def test_few_modules_are_loose():
    assert len(list(PACKAGE.glob("*.py"))) <= 9


def test_the_tests_mirror_the_folders():
    folders = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")} == folders
