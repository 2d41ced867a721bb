"""The metrics, a file for each family. Importing a file enters its formulas in `ENTRIES`."""

from . import (  # noqa: F401
    audio,
    boolean,
    clouds,
    covariances,
    divergences,
    histogram,
    images,
    kernels,
    mixtures,
    sequences,
    vector,
)
from .entry import ENTRIES, Entry
from .families import Structured, Variant

# Every named function and operator.
FUNCTIONS: dict[str, Entry] = ENTRIES | {
    f"{alias}_distances": entry
    for entry in ENTRIES.values()
    for alias in entry.aliases
    if entry.role == "distance"
}

# A structured entry has an operator for each of these modes.
VARIANTS = {
    variant.name: variant
    for entry in ENTRIES.values()
    if isinstance(entry, Structured)
    for variant in (Variant(entry, mode) for mode in entry.modes if mode != "single")
}

__all__ = ["ENTRIES", "FUNCTIONS", "VARIANTS"]
