"""`archsel doctor` against importing torch.

Usage: doctor.py VENV
"""

from __future__ import annotations

import sys

from timing import ARCHSEL, compare, peak_memory


def main(venv: str) -> None:
    doctor = {"archsel doctor --gpu H100": [*ARCHSEL, "doctor", venv, "--gpu", "H100"]}
    compare("doctor", {**doctor, "import torch": [f"{venv}/bin/python", "-c", "import torch"]}, 7, exits=(0, 1))
    peak_memory(doctor)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
