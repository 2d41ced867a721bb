"""Adapters for other libraries. Each is imported on first use, since it needs its library."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "sklearn":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
