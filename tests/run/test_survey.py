"""What the command is, and which folders it builds."""

import os
from pathlib import Path

import pytest
from support import write

from archsel.run.survey import tree
from archsel.run.survey.project import Survey


@pytest.mark.parametrize(
    ("command", "folders"),
    [
        (["make", "-C", "a"], ["a"]),
        (["env", "X=1", "nice", "make", "--directory=a"], ["a"]),
        (["sh", "-c", "(cd a && make); make -j2 > log"], ["a", "."]),
        (["bash", "-ec", "cmake -S . -B a && cmake --build a"], ["a", "."]),
        (["python3", "-m", "pip", "install", "-e", "a[extra]", "numpy"], ["a"]),
        (["uv", "sync", "--project", "a"], ["a"]),
        (["nvcc", "k.cu"], []),
        (["pip", "install", "numpy"], []),
    ],
)
def test_the_folders_that_a_command_builds(command, folders):
    Path("a").mkdir()
    assert Survey(command).built_folders == [os.path.realpath(folder) for folder in folders]


def test_environments_and_link_loops_are_not_entered():
    write("env/pyvenv.cfg", ""), write("env/lib/k.so", ""), write("src/k.o", "")
    Path("build").symlink_to(".")
    assert list(tree.scan([os.getcwd()]).binaries) == [os.path.abspath("src/k.o")]
