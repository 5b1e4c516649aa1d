"""A machine is a GPU with its driver, if that is known."""

from __future__ import annotations

from typing import NamedTuple

from .drivers import Driver
from .targets import dotted


class Gpu(NamedTuple):
    capability: int
    name: str = ""

    @property
    def label(self) -> str:
        return self.name or dotted(self.capability)

    def __str__(self) -> str:
        return f"{self.name} ({dotted(self.capability)})" if self.name else dotted(self.capability)


class Machine(NamedTuple):
    """Only the machine that archsel runs on can have the fields after `driver`."""

    gpu: Gpu
    driver: Driver | None = None
    seen: bool = False  # its driver listed the GPU, which beats any table
    fault: str = ""  # why the driver cannot start
    bans_machine_code: str = ""  # the environment variable that does
    bans_ptx: str = ""

    @property
    def capability(self) -> int:
        return self.gpu.capability

    @property
    def driver_text(self) -> str | None:
        """As `parse_driver` reads it."""
        return self.driver and (self.driver.version or "{}.{}".format(*self.driver.cuda))

    def __str__(self) -> str:
        return f"{self.gpu} on {self.driver}" if self.driver else str(self.gpu)


class Detection(NamedTuple):
    """The visible GPUs. With none, `absence` tells "no GPU" from "could not ask"."""

    gpus: tuple[Gpu, ...]
    absence: str = ""
    driver: str = ""
    answers: str = ""  # what each way of asking said

    @property
    def why_none(self) -> str:
        return f"{self.absence} ({self.answers})" if self.answers else self.absence
