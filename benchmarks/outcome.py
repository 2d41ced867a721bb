"""What a row measured, and the verdict on it."""

from dataclasses import dataclass
from enum import Enum
from typing import Protocol

from benchmarks.problem import Settings

OURS = "torchpairwise"
SKIPPED = "skipped by --quick"
# No target may ask for more than this share of the machine's matrix-product rate.
RATE_LIMIT = 0.85


class Verdict(Enum):
    MET = "met"
    AT_RATE_LIMIT = "met by the 85% limit"
    MISSED = "MISSED"
    NO_TARGET = "no target"
    FAILED = "FAILED"


@dataclass(frozen=True)
class Entry:
    """One contestant's showing. One that did not run has no time, and a remark that says why."""

    name: str
    seconds: float | None = None
    error: float | None = None  # as a multiple of the promised bound; None where there is nothing to check
    remark: str = ""
    sets_target: bool = True

    @property
    def is_right(self) -> bool:
        return self.seconds is not None and (self.error is None or self.error <= 1)


def absent(name: str, cause: Exception) -> Entry:
    if isinstance(cause, ModuleNotFoundError):
        return Entry(name, remark=f"missing: {cause.name} is not installed")
    first_line = str(cause).strip().partition("\n")[0]
    return Entry(name, remark=f"raised {type(cause).__name__}: {first_line}")


@dataclass(frozen=True)
class Outcome:
    size: str
    ours: Entry
    peers: tuple[Entry, ...] = ()
    target: float | None = None  # the least ratio of the fastest peer's time to ours
    added_bytes: int | None = None
    most_bytes: int | None = None  # a target for memory, in place of one for speed
    seconds_at_rate: float | None = None  # the dot form's operations at the matrix-product rate

    @property
    def fastest_peer(self) -> Entry | None:
        """The peer that sets the target: one that misses the accuracy promise sets none."""
        eligible = [peer for peer in self.peers if peer.sets_target and peer.is_right]
        return min(eligible, key=lambda peer: peer.seconds, default=None)

    @property
    def ratio(self) -> float | None:
        peer = self.fastest_peer
        return peer.seconds / self.ours.seconds if peer and self.ours.seconds else None

    @property
    def share_of_rate(self) -> float | None:
        return (
            self.seconds_at_rate / self.ours.seconds if self.seconds_at_rate and self.ours.seconds else None
        )

    @property
    def verdict(self) -> Verdict:
        if not self.ours.is_right:
            return Verdict.FAILED
        if self.most_bytes is not None and self.added_bytes is not None:
            return Verdict.MET if self.added_bytes < self.most_bytes else Verdict.MISSED
        if self.target is None or self.ratio is None:
            return Verdict.NO_TARGET
        if self.ratio >= self.target:
            return Verdict.MET
        # The target is faster than we are, so if we reach the limit, the target lies beyond it.
        return Verdict.AT_RATE_LIMIT if (self.share_of_rate or 0) >= RATE_LIMIT else Verdict.MISSED


class Row(Protocol):
    @property
    def name(self) -> str: ...

    def measure(self, settings: Settings) -> Outcome: ...
