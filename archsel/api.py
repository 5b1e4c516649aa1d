"""The library's functions. They never print or exit; warnings go through `warnings`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable

from .diagnostics import ArchselError, ArchselWarning, Diagnostic
from .host.nvcc import PathArgument
from .plan import Plan
from .selection import GpusArgument, make_plan
from .spec import SpecArgument


def select(
    spec: SpecArgument = None,
    *,
    default: SpecArgument = None,
    variable: str | None = None,
    minimum: str | float | None = None,
    prefer: SpecArgument = None,
    dialect: str | None = None,
    cuda: object = None,
    nvcc: PathArgument | None = None,
    gpus: GpusArgument = None,
    fallback: str | None = "All",
    drop_unsupported: bool = False,
) -> Plan:
    """The targets to build, checked against the toolkit. Never empty.

    The spec is the first of these that is set: `spec`, the environment variable that `variable` names,
    TORCH_CUDA_ARCH_LIST, CUDA_ARCH_NAME, CUDAARCHS, `default`, Auto.
    """
    plan = make_plan(**locals())
    _warn(plan.notes)
    return plan


def cub_flags(
    namespace: str,
    nvcc: PathArgument | None = None,
    include_dirs: Iterable[PathArgument] = (),
    thrust: bool = False,
) -> list[str]:
    """The defines that wrap CUB in `namespace`. Raises before CUB 1.13.1, where only a header can."""
    from .probe import cub

    cub.checked(namespace)
    flags = cub.defines(cub.find(nvcc, _paths(include_dirs)), namespace, thrust)
    _warn(cub.pytorch_warnings(namespace))
    return flags


def check_torch(plan: Plan) -> None:
    """Raises unless the plan's toolkit has the major version that the installed torch was built with."""
    from .host.torch import installed

    torch = installed()
    if not plan.toolkit:
        raise ArchselError("no-nvcc", "there is no nvcc to compare with torch", "set CUDA_HOME")
    if not torch.matches(plan.toolkit):
        built = f"with CUDA {torch.cuda}" if torch.cuda else "without CUDA"
        message = f"torch {torch.version} was built {built}, but {plan.toolkit.nvcc or 'the toolkit'} is {plan.toolkit}"
        help = f"install a torch for CUDA {plan.toolkit.release[0]}, or point CUDA_HOME at torch's toolkit"
        raise ArchselError("torch-mismatch", message, help)


def _paths(paths: PathArgument | Iterable[PathArgument]) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _warn(notes: Iterable[Diagnostic]) -> None:
    for remark in notes:
        if remark.severity == "warning":
            warnings.warn(str(remark), ArchselWarning, stacklevel=3)
