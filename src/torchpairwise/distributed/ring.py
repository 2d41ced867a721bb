"""All communication: blocks that travel round the ranks, and the checks that keep the ranks in step."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ..backends.progress import tracked

_FAILED = -1


class Ring:
    """The ranks of a group, each of which receives from the next and sends to the one before."""

    def __init__(self, group: Any, device: torch.device) -> None:
        if not (dist.is_available() and dist.is_initialized()):
            raise RuntimeError(
                "there is no process group; start the program with torchrun, and call "
                "torch.distributed.init_process_group() first"
            )
        self.group, self.device = dist.group.WORLD if group is None else group, device
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        if self.rank < 0:
            raise ValueError(f"group must include the calling rank, {dist.get_rank()}")

    def gather(self, values: Tensor) -> Tensor:
        """Every rank's `values` along a new first axis. Reducing that gives all ranks the same bits."""
        gathered = values.new_empty(self.size, *values.shape)
        dist.all_gather(list(gathered), values.detach().contiguous(), self.group)
        return gathered

    def _announce(self, code: int, counts: tuple[int, int] = (0, 0)) -> list[list[int]]:
        return self.gather(torch.tensor([code, *counts], device=self.device)).T.tolist()

    def agree(self, call: str, counts: tuple[int, int] = (0, 0)) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Raise on every rank unless all describe their `call` alike, and none is in a failed `checking`.

        A message of an unexpected size would abort the process or fill only part of a block. The same
        exchange gives both `counts` of every rank.
        """
        codes, heights, widths = self._announce(zlib.crc32(call.encode()), counts)
        if _FAILED in codes:
            raise RuntimeError(f"rank {codes.index(_FAILED)} raised an error in this call; see its message")
        if others := [rank for rank, code in enumerate(codes) if code != codes[self.rank]]:
            raise ValueError(
                f"every rank must make the same calls, on tensors that differ only in their number of "
                f"samples, but rank {others[0]} differs from rank {self.rank}, which has: {call}"
            )
        return tuple(heights), tuple(widths)

    @contextmanager
    def checking(self) -> Iterator[None]:
        """For local work before an `agree`, so that the other ranks do not wait for one that has raised."""
        try:
            yield
        except Exception:
            self._announce(_FAILED)
            raise

    def circulate(
        self,
        block: Sequence[Tensor],
        shapes: Callable[[int], Sequence[Sequence[int]]],
        visit: Callable[[int, Sequence[Tensor]], None],
    ) -> None:
        """Call `visit(owner, block)` on each rank's block, from this rank's upwards and round.

        `shapes(owner)` are those of its tensors. A block is passed on, and the next received, during its
        visit. If a visit raises, the blocks still complete their round, and then all ranks raise.
        """
        error = None
        for step in tracked(range(self.size)):
            owner, incoming, requests = (self.rank + step) % self.size, [], []
            if step < self.size - 1:
                expected = shapes((owner + 1) % self.size)
                incoming = [tensor.new_empty(shape) for tensor, shape in zip(block, expected, strict=True)]
                requests = self._exchange(block, incoming)
            try:
                if error is None:
                    visit(owner, block)
            except Exception as raised:
                error = raised
            while requests:
                requests.pop().wait()
            block = incoming
        with self.checking():
            if error is not None:
                raise error
        self.agree("the end of a pass")

    def _exchange(self, outgoing: Sequence[Tensor], incoming: Sequence[Tensor]) -> list[Any]:
        transfers = [
            dist.P2POp(move, tensor.contiguous(), group=self.group, tag=tag, group_peer=peer % self.size)
            for move, tensors, peer in (
                (dist.irecv, incoming, self.rank + 1),
                (dist.isend, outgoing, self.rank - 1),
            )
            for tag, tensor in enumerate(tensors)
            if tensor.numel()
        ]
        return dist.batch_isend_irecv(transfers) if transfers else []
