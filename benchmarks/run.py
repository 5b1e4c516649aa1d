"""A build with nine targets through `archsel run`, against the same build edited to one. Needs nvcc and make."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from timing import ARCHSEL, compare

FILES = 10
NINE = (75, 80, 86, 87, 89, 90, 100, 103, 120)


def makefile(numbers: tuple[int, ...]) -> str:
    flags = " ".join(f"-gencode arch=compute_{number},code=sm_{number}" for number in numbers)
    objects = " ".join(f"k{index}.o" for index in range(FILES))
    return f"all: {objects}\n%.o: %.cu\n\tnvcc {flags} -c $<\n"


def main() -> None:
    for index in range(FILES):
        Path(f"k{index}.cu").write_text(f"__global__ void k{index}(float* x) {{ *x *= 2; }}\n")
    Path("nine").write_text(makefile(NINE))
    Path("one").write_text(makefile((90,)))
    builds = {
        "edited by hand to one target": ["make", "-Bf", "one"],
        "nine targets, through archsel run": [*ARCHSEL, "run", "--spec", "9.0", "make", "-Bf", "nine"],
        "nine targets, unedited": ["make", "-Bf", "nine"],
    }
    compare(f"{FILES} one-line kernels", builds, 5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
