"""List the metrics, with their options and other names."""

from __future__ import annotations

import argparse
from typing import get_args

from ...api.names import FAMILIES, list_comparisons
from ...catalog import ENTRIES
from ...catalog.entry import Role


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--family", choices=FAMILIES, help="only those that compare this kind of sample")
    parser.add_argument("--role", choices=get_args(Role), help="only those with this role")


def run(options: argparse.Namespace) -> None:
    rows = [("metric", "family", "role", "also", "options")]
    for info in list_comparisons(family=options.family, role=options.role):
        entry = ENTRIES[info.name]
        name, *others = [key for key in (entry.key, *entry.aliases) if key in info.aliases] or [info.name]
        rows.append((name, info.family, info.role, " ".join(others), " ".join(info.parameters)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
