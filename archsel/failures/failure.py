"""A call of a compiler that failed, as a value."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..cuda.targets import Pair


class Failure(NamedTuple):
    said: str
    words: Sequence[str]  # the compiler's arguments
    release: Pair | None  # the toolkit's
    variables: Mapping[str, str]  # the environment

    @property
    def lowest(self) -> int | None:
        """The lowest architecture that the source was compiled as, if the arguments tell."""
        numbers = re.findall(r"(?:compute|arch[= ]sm)_([0-9]{2,3})", " ".join(self.words))
        return min(map(int, numbers), default=None)
