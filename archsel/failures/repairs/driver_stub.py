"""`-lcuda` or `-lnvidia-ml` with no driver | the toolkit's stub, for linking alone"""

from __future__ import annotations

from collections.abc import Iterator

from ..failure import Failure
from ..repair import Repair, Site

OF_THE_DRIVER = ("cuda", "nvidia-ml")


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    stubs = f"{site.toolkit}/lib64/stubs"
    for name in failure.missing_libraries:
        if name in OF_THE_DRIVER and site.exists(f"{stubs}/lib{name}.so"):
            advice = "add -L$(CUDA_HOME)/lib64/stubs"
            yield Repair(f"-l{name} needs a driver, or the toolkit's stub", advice, (f"-L{stubs}",))
