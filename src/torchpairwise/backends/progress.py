"""A bar for long calls."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")

# Quicker calls show nothing.
DELAY_SECONDS = 0.5
REDRAW_SECONDS = 0.1
WIDTH = 30


class _State(threading.local):
    wanted = False
    in_task = False


_state = _State()


@contextmanager
def progress() -> Iterator[None]:
    """Show a bar on standard error for each long computation that this thread starts in the `with` block."""
    previous, _state.wanted, _state.in_task = _state.wanted, True, False
    try:
        yield
    finally:
        _state.wanted = previous


@contextmanager
def task() -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done. Tasks inside this one show nothing."""
    shown, started, drawn = _state.wanted and not _state.in_task, time.monotonic(), 0.0

    def draw(share: float, end: str) -> None:
        nonlocal drawn
        drawn, filled = time.monotonic(), int(share * WIDTH)
        print(
            f"\r[{'#' * filled:-<{WIDTH}}] {share:4.0%} {drawn - started:.0f} s",
            end=end,
            file=sys.stderr,
            flush=True,
        )

    def report(share: float) -> None:
        if shown and time.monotonic() > max(started + DELAY_SECONDS, drawn + REDRAW_SECONDS):
            draw(min(max(share, 0), 1), "")

    _state.in_task |= shown
    try:
        yield report
        if drawn:
            draw(1, "")
    finally:
        _state.in_task &= not shown
        if drawn:
            print(file=sys.stderr)


def tracked(items: Sequence[Item]) -> Iterator[Item]:
    """The items of a loop whose turns take about equally long."""
    if len(items) < 2 or not _state.wanted:
        yield from items
        return
    with task() as report:
        for done, item in enumerate(items):
            report(done / len(items))
            yield item
