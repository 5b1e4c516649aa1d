"""The scripts that 1.1.0 left in users' caches import `archsel.build.standin.main`. This answers to that name."""

import sys

from .run import standin

sys.modules[f"{__name__}.standin"] = standin
