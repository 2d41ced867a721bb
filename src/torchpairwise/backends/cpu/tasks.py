"""Hand-written kernels: a body that is run once for each task, with arguments that go by name."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from .. import progress
from .builder import Module
from .driver import WORK_PER_WORKER
from .frame import CACHE_LINE
from .launch import HUGE_PAGE, ask_for_huge_pages, in_parallel
from .plan import link
from .target import Target, host
from .values import Pointer, Value, select, smaller

# Multiply-adds that one thread does in about a tenth of a second, after which Ctrl-C gets its turn.
WORK_PER_SLICE = 2**28
RUNS_PER_WORKER = 32

_OWN = "state", "first", "run", "end"


def workers_for(tasks: int, work: float) -> int:
    return max(min(torch.get_num_threads(), tasks, int(work // WORK_PER_WORKER)), 1)


def allocated(*shape: int, dtype: torch.dtype) -> Tensor:
    tensor = torch.empty(shape, dtype=dtype, device="cpu")
    if tensor.nbytes >= 2 * HUGE_PAGE:
        ask_for_huge_pages(tensor)
    return tensor


class Tasks:
    """`body(self, task)` emits one task. Workers take short runs of them in turn, so sizes may differ."""

    def __init__(self, body: Callable[[Tasks, Value], object], target: Target | None = None) -> None:
        module = Module(target or host())
        self.function = function = module.function("tasks", ["i64", "i64", "ptr"], export=True)
        self._places: dict[str, int] = {}
        self._loaded: dict[str, Value] = {}
        self._messages: list[str] = []
        # The state is the next run, then the number of the first message whose condition failed.
        counter = self.pointer("state", "i64")
        for self.worker in function.range(*function.arguments[:2]):
            first = function.variable(self["first"] + counter.increment() * self["run"])
            with function.repeat(lambda: first.value < self["end"]):  # noqa: B023
                for task in function.range(first.value, smaller(first.value + self["run"], self["end"])):
                    body(self, task)
                first.value = self["first"] + counter.increment() * self["run"]
        self._code = link(str(module), module.target, "tasks")

    def _argument(self, name: str, element: str) -> Value:
        if name not in self._loaded:
            with self.function.at_entry():
                place = self._places.setdefault(name, len(self._places))
                self._loaded[name] = Pointer(self.function.arguments[2], element)[place]
        return self._loaded[name]

    def __getitem__(self, name: str) -> Value:
        return self._argument(name, "i64")

    def pointer(self, name: str, element: str) -> Pointer:
        """To a contiguous tensor."""
        return Pointer(self._argument(name, "ptr"), element)

    def scratch(self) -> Pointer:
        """This worker's own bytes, which are zero at the start of a run."""
        return self.pointer("scratch", "i8") + self.worker * self["scratch bytes"]

    def require(self, condition: Value, message: str) -> None:
        """Unless `condition` holds, the run ends with a ValueError."""
        self._messages.append(message)
        with self.function.when(~condition, rarely=True):
            error = self.pointer("state", "i64") + 1
            error[0] = select(error[0].eq(0), len(self._messages), error[0])

    def run(
        self, tasks: int, work: float, arguments: Mapping[str, Any], workers: int = 0, scratch: int = 0
    ) -> None:
        """The arguments are integers and tensors on the CPU. Nothing is checked here."""
        workers = workers or workers_for(tasks, work)
        if scratch:
            size = (scratch | (CACHE_LINE - 1)) + 1
            zeros = torch.zeros(workers, size, dtype=torch.uint8, device="cpu")
            arguments = {**arguments, "scratch": zeros, "scratch bytes": size}
        step = max(math.ceil(tasks * min(workers * WORK_PER_SLICE / max(work, 1), 1)), workers)
        held = [0 if name in _OWN else arguments[name] for name in self._places]
        held = [x.contiguous() if isinstance(x, Tensor) else x for x in held]
        words = {
            name: x.data_ptr() if isinstance(x, Tensor) else x
            for name, x in zip(self._places, held, strict=True)
        }
        words["run"] = max(step // (workers * RUNS_PER_WORKER), 1)
        for first in progress.tracked(range(0, tasks, step)):
            state = (ctypes.c_int64 * 2)()
            words |= {"state": ctypes.addressof(state), "first": first, "end": min(first + step, tasks)}
            context = struct.pack(f"{len(words)}q", *words.values())
            in_parallel(workers, self._code["tasks"], context)
            if state[1]:
                raise ValueError(self._messages[state[1] - 1])
