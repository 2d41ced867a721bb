"""Build and install a CMake package for C++ applications that have no Python.

It needs CMake and a C++20 compiler. The whole catalog takes long to compile: name the metrics that you use.
"""

from __future__ import annotations

import argparse
import functools
import sys


def _names(text: str) -> list[str]:
    return text.split(",")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prefix", required=True, metavar="DIR", help="where to install it")
    parser.add_argument(
        "--metrics", type=_names, metavar="NAMES", help="such as rbf,euclidean (default: every vector metric)"
    )
    parser.add_argument(
        "--instruction-sets",
        type=_names,
        metavar="NAMES",
        help="some of avx512,avx2,baseline on x86-64 (default: all, of which the best is chosen at run time)",
    )
    parser.add_argument("--jobs", type=int, help="how many kernels to compile at once (default: one a core)")


def run(options: argparse.Namespace) -> None:
    from ...cpp import sdk

    report = functools.partial(print, file=sys.stderr)
    sdk.install(options.prefix, options.metrics, options.instruction_sets, options.jobs, report)
    print(f"Installed in {options.prefix}. Add that folder and LibTorch's to CMAKE_PREFIX_PATH.")
