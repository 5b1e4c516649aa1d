"""What was written for an earlier release keeps working, unchanged."""

import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, run


@pytest.mark.parametrize(
    "program", sorted((ROOT / "tests/data").glob("*/program.py")), ids=lambda path: path.parent.name
)
def test_a_program_and_its_files(program):
    shutil.copytree(program.parent, ".", dirs_exist_ok=True)
    Path("matrix.yaml.d").mkdir()
    run(sys.executable, "program.py")
