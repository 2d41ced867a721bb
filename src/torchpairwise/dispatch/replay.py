"""Repeats a call without working it out again.

Most of a small call's time goes to checks and to deriving programs, which follow from the plain arguments and
the tensors' layouts alone. So a call that comes a second time notes its *steps*, the work that reads tensors'
values, and later ones run only those.

Code under `replayed` need not take every step through `step`. A tensor made in any other way is unknown to
the recording, and the call then goes the long way each time. It must not, outside a step, change a tensor in
place or decide anything by a tensor's values; code that might calls `never_replay` first.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor, get_default_dtype, get_num_threads, is_grad_enabled
from torch._C import _is_any_autocast_enabled, _is_torch_function_mode_enabled
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.nn import Parameter

from ..backends import choice
from .plain import PLAIN_TENSOR, PLAIN_THREAD, keys_of_tensor, keys_of_thread

Result = TypeVar("Result")
Pick = Callable[[list[Any]], Any]

MOST_REPLAYS = 256
_CONSTANTS = (type(None), str, int, float, torch.dtype, torch.device)


class _Replay(NamedTuple):
    """Steps on a list of registers, which holds the call's values, then constants and steps' results."""

    registers: list[Any]  # those after the values
    steps: list[tuple[Callable[..., Any], Pick, int | slice]]  # a function, its arguments, its result's place
    result: Pick


def _is_constant(value: Any) -> bool:
    return isinstance(value, _CONSTANTS) or (isinstance(value, tuple) and all(map(_is_constant, value)))


def _pick(places: list[int]) -> Pick:
    """Gives a sequence, however few the places."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


class _Recording:
    def __init__(self, values: Sequence[Any]) -> None:
        self.is_whole = True
        self._values, self._first = values, len(values)
        self._registers: list[Any] = []
        self._steps: list[tuple[Callable[..., Any], Pick, int | slice]] = []
        self._places = {id(value): place for place, value in enumerate(values) if isinstance(value, Tensor)}
        self._read: set[int] = set()
        # Holding each result keeps its id from being used again.
        self._held: list[Any] = []

    def _place_of(self, value: Any) -> int:
        if (place := self._places.get(id(value))) is None:
            self.is_whole = self.is_whole and _is_constant(value)
            self._registers.append(value)
            return self._first + len(self._registers) - 1
        self._read.add(place)
        return place

    def add(self, function: Callable[..., Any], arguments: Sequence[Any], result: Any) -> None:
        """Each item of a plain list or tuple gets a register."""
        pick = _pick([self._place_of(argument) for argument in arguments])
        items = result if type(result) in (list, tuple) else [result]
        start = self._first + len(self._registers)
        self._steps.append((function, pick, slice(start, start + len(items)) if items is result else start))
        self._registers += [None] * len(items)
        self._held += items
        for place, item in enumerate(items, start):
            if not _is_constant(item):
                self._places[id(item)] = place
                if type(item) is tuple:
                    self.add(tuple, [item], item)

    def finish(self, result: Any) -> _Replay | None:
        if type(result) is tuple and len(result) > 1:
            pick = _pick([self._place_of(item) for item in result])
        else:
            pick = operator.itemgetter(self._place_of(result))
        # A tensor of one element may have been read as a Python number, as a radius or a k is.
        numbers = [(place, x) for place, x in enumerate(self._values) if isinstance(x, Tensor)]
        if self.is_whole and all(place in self._read or x.numel() != 1 for place, x in numbers):
            return _Replay(self._registers, self._steps, pick)
        return None


class _Thread(threading.local):
    recording: _Recording | None = None


_thread = _Thread()
_replays: dict[Hashable, _Replay | Literal["seen", "refused"]] = {}
forget = _replays.clear


def step(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, which a replay repeats on that call's tensors.

    The function holds no tensor of its own. Tensors' values affect only the values of the tensors it gives.
    """
    if is_dynamo_compiling() or (recording := _thread.recording) is None:
        return function(*arguments)
    _thread.recording = None
    try:
        result = function(*arguments)
    finally:
        _thread.recording = recording
    recording.add(function, arguments, result)
    return result


def never_replay() -> None:
    if not is_dynamo_compiling() and _thread.recording is not None:
        _thread.recording.is_whole = False


def replayed(name: Hashable, values: Sequence[Any], compute: Callable[[], Result]) -> Result:
    """`compute()`, which depends on nothing but `name`, `values` and the thread's settings."""
    if (
        is_dynamo_compiling()
        or keys_of_thread().raw_repr() not in PLAIN_THREAD
        or forward_ad._current_level >= 0
        or _is_torch_function_mode_enabled()
        or _is_any_autocast_enabled()
        or _thread.recording is not None
    ):
        return compute()
    parts: list[Any] = [name, choice.name, is_grad_enabled(), get_num_threads(), get_default_dtype()]
    seen: dict[int, int] = {}
    for value in values:
        kind = type(value)
        if (kind is Tensor or kind is Parameter) and keys_of_tensor(value).raw_repr() in PLAIN_TENSOR:
            first = seen.setdefault(id(value), len(seen))
            parts += (
                value.shape,
                value.is_contiguous() or value.stride(),
                value.dtype,
                value.requires_grad,
                first,
            )
        elif value is None or kind is str:
            parts.append(value)
        elif isinstance(value, (int, float)):
            # 1, 1.0 and True are equal, and so are 0.0 and -0.0.
            parts += kind, value or repr(value)
        else:
            return compute()
    key = tuple(parts)
    replay = _replays.get(key)
    if type(replay) is not _Replay:
        return _long_way(key, replay, values, compute)
    rest, steps, pick_result = replay
    registers = [*values, *rest]
    for function, pick, place in steps:
        registers[place] = function(*pick(registers))
    result: Result = pick_result(registers)
    return result


def _long_way(key: Hashable, state: Any, values: Sequence[Any], compute: Callable[[], Result]) -> Result:
    if state is None:
        # Recording again costs little, and starting afresh needs no lock.
        if len(_replays) >= MOST_REPLAYS:
            forget()
        _replays[key] = "seen"
    if state != "seen":
        return compute()
    try:
        _thread.recording = recording = _Recording(values)
        result = compute()
    finally:
        _thread.recording = None
    _replays[key] = recording.finish(result) or "refused"
    return result
