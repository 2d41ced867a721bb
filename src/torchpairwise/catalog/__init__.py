"""The metrics, a file for each family. Importing a file enters its formulas in `ENTRIES`."""

from . import boolean, divergences, histogram, kernels, vector  # noqa: F401
from .entry import ENTRIES, Entry

# Every named function and operator.
FUNCTIONS: dict[str, Entry] = ENTRIES | {
    f"{alias}_distances": entry
    for entry in ENTRIES.values()
    for alias in entry.aliases
    if entry.role == "distance"
}

__all__ = ["ENTRIES", "FUNCTIONS"]
