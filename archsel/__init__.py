"""Turn CUDA architecture specs into nvcc flags, and check which GPUs a build runs on.

The names in `__all__` here and in `archsel.setuptools` are public. Every other module is private.
"""

from .api import check, check_torch, cub_flags, inspect, select
from .cuda.targets import Target
from .diagnostics import ArchselError, ArchselWarning
from .plan.plan import Plan

__version__ = "1.0.0"
__all__ = ["ArchselError", "ArchselWarning", "Plan", "Target", "check", "check_torch", "cub_flags", "inspect", "select"]
