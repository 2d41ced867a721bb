"""Prints outcomes as they arrive, as aligned text or as a Markdown table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.outcome import Entry, Outcome

LEGEND = (
    "Ratio: the fastest accurate peer's time over ours. Rate: our dot-form operations per second, as a share "
    "of the matrix product's. Memory: our added peak, result included. Errors are multiples of the accuracy "
    "promise; a peer above 1 sets no target."
)


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, size = next((u for u in (("s", 1), ("ms", 1e-3)) if seconds >= u[1]), ("µs", 1e-6))
    count = seconds / size
    return f"{count:.3g} {unit}" if count < 100 else f"{count:.0f} {unit}"


def _optional(value: float | None, template: str, unit: float = 1) -> str:
    return "-" if value is None else template.format(value / unit)


def _target(outcome: Outcome) -> str:
    if outcome.most_bytes is not None:
        return _optional(outcome.most_bytes, "<{:.0f} MB", 1e6)
    return _optional(outcome.target, "{:.3g}×")


def _fastest_peer(outcome: Outcome) -> str:
    peer = outcome.fastest_peer
    return f"{_duration(peer.seconds)} {peer.name}" if peer else "-"


def _showing(entry: Entry) -> str:
    if entry.seconds is None:
        return f"{entry.name} ({entry.remark})"
    notes = [] if entry.is_right else [f"error {entry.error:.2g}"]
    notes += [] if entry.sets_target else ["for information"]
    return f"{entry.name} {_duration(entry.seconds)}" + (f" ({', '.join(notes)})" if notes else "")


def _others(outcome: Outcome) -> str:
    """Everyone whom the columns leave out, fastest first, after the reason for a failure of ours."""
    peers = [peer for peer in outcome.peers if peer is not outcome.fastest_peer]
    peers.sort(key=lambda peer: (peer.seconds is None, peer.seconds))
    return "; ".join(map(_showing, peers if outcome.ours.is_right else [outcome.ours, *peers]))


COLUMNS: tuple[tuple[str, int, Callable[[Outcome], str]], ...] = (
    ("Size", 24, lambda outcome: outcome.size),
    ("Ours", 8, lambda outcome: _duration(outcome.ours.seconds)),
    ("Fastest peer", 32, _fastest_peer),
    ("Ratio", 7, lambda outcome: _optional(outcome.ratio, "{:.2f}×")),
    ("Target", 7, _target),
    ("Rate", 4, lambda outcome: _optional(outcome.share_of_rate, "{:.0%}")),
    ("Error", 7, lambda outcome: _optional(outcome.ours.error, "{:.2g}")),
    ("Memory", 7, lambda outcome: _optional(outcome.added_bytes, "{:.0f} MB", 1e6)),
    ("Verdict", 0, lambda outcome: outcome.verdict.value),
)


@dataclass(frozen=True)
class Report:
    markdown: bool
    name_width: int

    def begin(self, facts: dict[str, str]) -> None:
        for label, fact in facts.items():
            print(f"{'- ' if self.markdown else ''}{label}: {fact}")
        print(f"\n{LEGEND}\n")
        self._line("Row", [title for title, _, _ in COLUMNS], "Other peers" if self.markdown else "")
        if self.markdown:
            print("|---" * (len(COLUMNS) + 2) + "|")

    def add(self, name: str, outcome: Outcome) -> None:
        self._line(name, [cell(outcome) for _, _, cell in COLUMNS], _others(outcome))

    def _line(self, name: str, cells: Sequence[str], others: str) -> None:
        if self.markdown:
            text = "| " + " | ".join(cell.replace("|", r"\|") for cell in (name, *cells, others)) + " |"
        else:
            padded = (cell.ljust(width) for cell, (_, width, _) in zip(cells, COLUMNS, strict=True))
            text = "  ".join([name.ljust(self.name_width), *padded]) + (f"\n    {others}" if others else "")
        print(text, flush=True)
