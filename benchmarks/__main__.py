"""Check torchpairwise and its peers against a float64 oracle, time them, and judge each speed target.

The exit status is 1 if a result of ours is wrong or raises. A missed target is only reported.
"""

import argparse
import re
import sys
from collections import Counter

import torch

from benchmarks import machine
from benchmarks.outcome import Verdict
from benchmarks.problem import DATA, SHAPES, Settings
from benchmarks.race import BRIEF_ROUNDS, ROUNDS
from benchmarks.report import Report
from benchmarks.rows import ROWS
from benchmarks.sweep import cases


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", help="run the rows whose name contains any of these regular expressions")
    add("--skip", action="append", default=[], metavar="PATTERN", help="leave out the rows that match")
    add("--list", action="store_true", help="print the rows' names and stop")
    add("--seed", type=int, help="draw sizes near each row's own, which fit no tile, and other data")
    add("--sweep", type=int, metavar="COUNT", help="in place of the rows, this many random cases from --seed")
    add("--dtype", choices=["float32", "float64"], default="float32")
    add("--data", choices=DATA, default="normal")
    add("--shape", choices=SHAPES, default="square")
    add("--scale", type=float, default=1.0, help="multiply the numbers of rows, for a smoke test")
    add("--quick", action="store_true", help="leave out the slow peers, one of which may be the fastest")
    add("--markdown", action="store_true")
    return parser


def _matches(name: str, patterns: list[str]) -> bool:
    return any(re.search(pattern, name, re.IGNORECASE) for pattern in patterns)


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    try:
        offered = cases.draw(options.sweep, options.seed) if options.sweep else ROWS
        wanted = [row for row in offered if _matches(row.name, options.patterns or [""])]
        rows = [row for row in wanted if not _matches(row.name, options.skip)]
    except re.error as error:
        parser.error(f"{error.pattern!r} is not a regular expression: {error}")
    if not rows:
        parser.error("no row matches; --list prints their names")
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return 0

    dtype = getattr(torch, options.dtype)
    settings = Settings(dtype, options.data, options.shape, options.seed, options.scale, options.quick)
    machine.give_peers_our_thread_count()
    report = Report(options.markdown, name_width=max(len(row.name) for row in rows))
    report.begin(
        machine.describe(dtype)
        | {
            "Settings": ", ".join(f"{name} {value}" for name, value in vars(settings).items()),
            "Times": f"best of {ROUNDS} interleaved rounds after a warm-up, or of {BRIEF_ROUNDS} short ones "
            "in the catalog and the sweep; first calls are timed once",
        }
    )
    outcomes = []
    for row in rows:
        outcomes.append(row.measure(settings))
        report.add(row.name, outcomes[-1])
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    print("\n" + ", ".join(f"{count} {verdict.value}" for verdict, count in verdicts.items()))
    if options.sweep:
        print(cases.summary(outcomes))
    return int(Verdict.FAILED in verdicts)


if __name__ == "__main__":
    sys.exit(main())
