"""Solves and downloads through py-rattler. Nothing else in archsel opens a connection."""

import asyncio
import json
import os
import re
import sys
import threading
import time
from pathlib import Path
from typing import Any


async def solve(channel: str, cache: str, orders: list[dict[str, list[str]]]) -> dict[str, Any]:
    """The packages of the first order that the channel can meet, with as many of its optional ones as it has."""
    import rattler
    from rattler.exceptions import SolverError

    gateway = rattler.Gateway(Path(cache))
    # Not the driver: a toolkit may be for another machine.
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in _system()
    ]

    async def attempt(specs: list[str]) -> list[Any]:
        try:
            return await rattler.solve([channel], specs, gateway=gateway, virtual_packages=system)
        except SolverError:
            return []

    for index, order in enumerate(orders):
        specs = order["required"]
        records = await attempt([*specs, *order["optional"]])
        if not records and (records := await attempt(specs)):
            for extra in order["optional"]:
                if more := await attempt([*specs, extra]):
                    records, specs = more, [*specs, extra]
        if records:
            return {"order": index, "packages": [_facts(record) for record in records]}
    return {"order": None}


def _system() -> list[tuple[str, str]]:
    glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "glibc 0").split()[1]
    return [("__unix", "0"), ("__linux", re.split("[^0-9.]", os.uname().release)[0].strip(".")), ("__glibc", glibc)]


def _facts(record: Any) -> dict[str, Any]:
    facts = {"name": record.name.normalized, "version": str(record.version), "build": str(record.build)}
    return facts | {"url": str(record.url), "size": record.size or 0, "sha256": (record.sha256 or b"").hex()}


async def download(folder: str, packages: list[dict[str, Any]]) -> dict[str, Any]:
    import rattler
    from rattler.package_streaming import download_and_extract

    client = rattler.Client.default_client()

    async def one(package: dict[str, Any]) -> None:
        sha256, _ = await download_and_extract(client, package["url"], Path(folder, package["name"]))
        if bytes(sha256).hex() != package["sha256"]:  # py-rattler leaves this to its caller
            raise ValueError(f"the bytes of {package['name']} do not match the checksum in the channel's index")

    await asyncio.gather(*map(one, packages))
    return {}


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    job = json.loads(os.environ["ARCHSEL_JOB"])  # not an argument, since a mirror's address may hold a password
    try:
        result = asyncio.run(solve(**job) if sys.argv[2] == "solve" else download(**job))
    except Exception as error:
        result = {"error": str(error) or type(error).__name__}
    print(sys.argv[1] + json.dumps(result), flush=True)
    os._exit(0)  # without waiting for the downloads that a failure left under way
