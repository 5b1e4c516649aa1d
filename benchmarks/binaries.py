"""`archsel inspect` against cuobjdump on a library, and against plain decompression on a wheel.

Usage: binaries.py CUOBJDUMP LIBRARY WHEEL
"""

from __future__ import annotations

import os
import sys

from timing import ARCHSEL, compare, peak_memory, python

DECOMPRESS = """import sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    for name in wheel.namelist():
        if name.endswith((".so", ".a")) or ".so." in name:
            with wheel.open(name) as member:
                while member.read(1 << 20):
                    pass
"""


def main(cuobjdump: str, library: str, wheel: str) -> None:
    inspect = [*ARCHSEL, "inspect"]
    listing = {
        "archsel inspect": [*inspect, library],
        "archsel inspect --gpu H100": [*inspect, library, "--gpu", "H100"],
        "cuobjdump -lelf -lptx -all": [cuobjdump, "-lelf", "-lptx", "-all", library],
    }
    compare(os.path.basename(library), listing, 7)
    reading = {
        "archsel inspect": [*inspect, wheel],
        "archsel inspect --gpu H100": [*inspect, wheel, "--gpu", "H100"],
        "archsel inspect --sizes": [*inspect, wheel, "--sizes"],
    }
    title = f"{os.path.basename(wheel)}, {os.path.getsize(wheel) / 1e6:.0f} MB"
    compare(title, {"decompress its libraries once": [*python(DECOMPRESS), wheel], **reading}, 3)
    peak_memory(reading)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
