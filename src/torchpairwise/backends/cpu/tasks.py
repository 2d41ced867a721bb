"""Kernels over sparse matrices: a body that is run once for each task, with arguments that go by name."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from .. import progress
from .builder import Module
from .driver import WORK_PER_WORKER
from .launch import parallel_for
from .plan import link
from .target import host
from .values import Pointer, Value, select

# Multiply-adds that one thread does in about a tenth of a second, after which Ctrl-C gets its turn.
WORK_PER_SLICE = 2**28

_PARALLEL_FOR = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 3, ctypes.c_void_p, ctypes.c_char_p)


def workers_for(tasks: int, work: float) -> int:
    return max(min(torch.get_num_threads(), tasks, int(work // WORK_PER_WORKER)), 1)


class Tasks:
    """`body(self, task)` emits one task. Workers take them from a counter, so their sizes may differ."""

    def __init__(self, body: Callable[[Tasks, Value], None]) -> None:
        module = Module(host())
        self.function = function = module.function("tasks", ["i64", "i64", "ptr"], export=True)
        self._places: dict[str, int] = {}
        self._loaded: dict[str, Value] = {}
        self._messages: list[str] = []
        counter = self.pointer("next task", "i64")
        for self.worker in function.range(*function.arguments[:2]):
            task = function.variable(counter.increment())
            with function.repeat(lambda: task.value < self["end"]):  # noqa: B023
                body(self, task.value)
                task.value = counter.increment()
        self._code = link(str(module), host(), "tasks")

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

    def require(self, condition: Value, message: str) -> None:
        """Unless `condition` holds, the run ends with a ValueError."""
        self._messages.append(message)
        with self.function.when(~condition, rarely=True):
            error = self.pointer("next task", "i64") + 1
            error[0] = select(error[0].eq(0), len(self._messages), error[0])

    def run(self, tasks: int, work: float, arguments: Mapping[str, Tensor | int], workers: int = 0) -> None:
        """The tensors must be on the CPU and in range: nothing is checked here."""
        workers = workers or workers_for(tasks, work)
        step = max(math.ceil(tasks * min(workers * WORK_PER_SLICE / max(work, 1), 1)), workers)
        held = {name: arguments[name] for name in self._places if name not in ("next task", "end")}
        held = {name: x.contiguous() if isinstance(x, Tensor) else x for name, x in held.items()}
        words = {name: x.data_ptr() if isinstance(x, Tensor) else x for name, x in held.items()}
        for first in progress.tracked(range(0, tasks, step)):
            counter = (ctypes.c_int64 * 2)(first, 0)
            words |= {"next task": ctypes.addressof(counter), "end": min(first + step, tasks)}
            context = struct.pack(f"{len(words)}q", *[words[name] for name in self._places])
            _PARALLEL_FOR(parallel_for() or 0)(0, workers, 1, self._code["tasks"], context)
            if counter[1]:
                raise ValueError(self._messages[counter[1] - 1])
