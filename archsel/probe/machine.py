"""The facts behind `archsel detect`. A fact that is missing has an "error" with what was tried."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable
from typing import Any

from ..cuda import catalog
from ..cuda.machines import Detection
from ..cuda.targets import Toolkit, dotted, version_text
from ..diagnostics import ArchselError
from ..host import environment, gpus
from ..pyenv import torch
from ..spec.options import FLAG_VARIABLES
from ..toolchain import compiler, nvcc, trial
from . import cub

Facts = dict[str, Any]

_VARIABLES = (
    *environment.SPEC_VARIABLES,
    *environment.MANUAL_VARIABLES,
    *nvcc.VARIABLES,
    *FLAG_VARIABLES,
    *environment.FORCE_JIT,
    *environment.DISABLE_JIT,
    "CUDA_VISIBLE_DEVICES",
    "NVCC_CCBIN",
)


def survey(explicit_nvcc: str | None) -> tuple[Facts, Detection]:
    if explicit_nvcc:
        nvcc.ask(nvcc.require(explicit_nvcc))  # a wrong argument is bad input; a wrong machine is what we report
    toolkit: Toolkit | None = None
    try:
        found = nvcc.require(explicit_nvcc)
        toolkit, version = nvcc.ask(found)
    except ArchselError as error:
        facts = {"nvcc": _missing(error), "host_compiler": {"error": "needs nvcc"}, "cub": {"error": "needs nvcc"}}
    else:
        others = {os.path.realpath(other.path): other for other in reversed([*nvcc.every()])}
        others.pop(os.path.realpath(found.path), None)
        shadowed = [{"path": other.path, "found_by": other.how} for other in reversed(others.values())]
        facts = {
            "nvcc": {"version": version, "path": found.path, "found_by": found.how, "shadows": shadowed},
            "host_compiler": _attempt(lambda: _host_compiler(found.path)),
            "cub": _attempt(lambda: _cub(found.path)),
        }
    visible, of_gpus = _gpus()
    document = {
        "platform": f"{platform.platform()}, Python {platform.python_version()}",
        **facts,
        **of_gpus,
        "torch": _attempt(lambda: _torch(toolkit)),
        "environment": {name: os.environ[name] for name in _VARIABLES if name in os.environ},
    }
    return document, visible


def _missing(error: ArchselError) -> Facts:
    span = error.diagnostic.span
    return {"error": error.diagnostic.message + (f" ({span.text})" if span else "")}


def _attempt(ask: Callable[[], Facts]) -> Facts:
    try:
        return ask()
    except ArchselError as error:
        return _missing(error)


def _host_compiler(path: str) -> Facts:
    command = compiler.preprocessor_command(path)[0]
    facts = {"command": command, "version": compiler.describe(command), "accepted": True, "reason": None}
    try:
        trial.require(path)
    except ArchselError as error:
        facts |= {"accepted": False, "reason": f"{error.diagnostic.message}; {error.diagnostic.help}"}
    return facts


def _cub(path: str) -> Facts:
    found = cub.find(path)
    return {"version": found.version, "path": found.where}


def _torch(toolkit: Toolkit | None) -> Facts:
    found = torch.installed(or_active=True)
    return {"version": found.version, "cuda": found.cuda, "matches_nvcc": found.matches(toolkit) if toolkit else None}


def _gpus() -> tuple[Detection, Facts]:
    """Asks every back end once, since a bug report wants to know where they disagree."""
    answers: dict[str, Detection | gpus.CouldNotAskError] = {}
    for name, ask in gpus.BACKENDS.items():
        try:
            answers[name] = ask()
        except gpus.CouldNotAskError as error:
            answers[name] = error

    def replay(answer: Detection | gpus.CouldNotAskError) -> Callable[[], Detection]:
        def ask() -> Detection:
            if isinstance(answer, Exception):
                raise answer
            return answer

        return ask

    visible = gpus.detect({name: replay(answer) for name, answer in answers.items()})
    detections = (answer for answer in answers.values() if isinstance(answer, Detection))
    versions = (detection.driver for detection in detections if detection.driver)
    driver: Facts = {"version": next(versions, None), "cuda": None}
    try:
        cuda, fault = gpus.start_driver()
        driver["cuda"] = cuda and version_text(cuda)
        if fault:
            driver["error"] = f"it cannot start: {fault}"
    except gpus.CouldNotAskError as error:
        driver["error"] = f"driver API: {error}"
    return visible, {
        "driver": driver,
        "gpus": [
            {"name": gpu.name, "capability": dotted(gpu.capability)}
            | {feature: gpu.capability >= first for feature, first in catalog.FEATURES.items()}
            for gpu in visible.gpus
        ],
        "no_gpus_because": visible.why_none or None,
        "backends": {
            name: {"gpus": len(answer.gpus)} if isinstance(answer, Detection) else {"error": str(answer)}
            for name, answer in answers.items()
        },
    }
