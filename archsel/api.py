"""The library's functions. They never print or exit; warnings go through `warnings`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .diagnostics import ArchselError, ArchselWarning, Diagnostic
from .host.nvcc import PathArgument
from .plan.plan import Plan
from .selection.plans import GpusArgument, make_plan
from .spec.grammar import SpecArgument

if TYPE_CHECKING:
    from .audit.check import CheckReport
    from .audit.inspect import InspectReport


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


def check(
    spec: SpecArgument = None,
    *,
    gpus: GpusArgument = None,
    driver: str | float | None = None,
    level: str = "jit",
    **selection: Any,
) -> CheckReport:
    """Which image each GPU would run. It also takes the other arguments of `select`.

    Without `gpus` it judges this machine's, on its driver. The report is true when every GPU reaches `level`.
    """
    from .audit.check import check

    report = check(spec, gpus, driver, level, selection)
    _warn(report.notes)
    return report


def inspect(
    paths: PathArgument | Iterable[PathArgument] = (),
    *,
    installed: bool = False,
    only: str | Iterable[str] = (),
    gpus: GpusArgument = None,
    driver: str | float | None = None,
    level: str = "partial",
    require: SpecArgument = None,
    cuda: object = None,
) -> InspectReport:
    """The targets in built files, and whether they run on `gpus`. The report is true when every check holds."""
    from .audit.inspect import inspect

    report = inspect(_paths(paths), installed, _paths(only), gpus, driver, level, require, cuda)
    _warn(report.notes)
    return report


def _paths(paths: PathArgument | Iterable[PathArgument]) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _warn(notes: Iterable[Diagnostic]) -> None:
    for remark in notes:
        if remark.severity == "warning":
            warnings.warn(str(remark), ArchselWarning, stacklevel=3)
