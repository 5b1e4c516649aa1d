"""Where this machine's dynamic loader looks for a library."""

from __future__ import annotations

import os

_CACHE = "/etc/ld.so.cache"


def cached_libraries() -> list[str]:
    if not os.path.exists(_CACHE):
        return []
    with open(_CACHE, "rb") as cache:
        texts = cache.read().split(b"\0")
    return [os.fsdecode(text) for text in texts if text.startswith(b"/") and b".so" in text]


def asked_folders() -> list[str]:
    return list(filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))


def system_folders(root: str = "") -> list[str]:
    multiarch = ("lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu")
    return [f"{root}{top}/{name}" for top in ("", "/usr") for name in ("lib64", "lib", *multiarch)]
