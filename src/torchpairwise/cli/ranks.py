"""The processes that share a command: those that torchrun started, or this one alone."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from ..backends.progress import tracked

Task = TypeVar("Task")
Item = TypeVar("Item")


class Ranks(NamedTuple):
    rank: int
    size: int
    device: torch.device

    def share(self, count: int) -> range:
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def in_order(self, tasks: Sequence[Task], work: Callable[[Task], Iterable[Item]]) -> Iterator[Item]:
        """Deals the tasks out. Rank 0 gets all their items, one at a time, and the others get none."""
        for place, task in enumerate(tracked(tasks)):
            worker = place % self.size
            if worker == self.rank == 0:
                yield from work(task)
            elif worker == self.rank:
                for item in work(task):
                    dist.send_object_list([item], 0)
                dist.send_object_list([None], 0)
            elif self.rank == 0:
                while (item := _receive(worker)) is not None:
                    yield item


def _receive(sender: int) -> Any:
    box = [None]
    dist.recv_object_list(box, sender)
    return box[0]


def _device(name: str) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True) if name != "cpu" else None
    kinds = ["cpu", *([accelerator.type] if accelerator else [])]
    kind, _, index = name.partition(":")
    if kind not in kinds or (index and index not in map(str, range(torch.accelerator.device_count()))):
        raise ValueError(f"--device must be one that this machine has ({', '.join(kinds)}), got {name!r}")
    return torch.device(name)


@contextmanager
def joined(device_name: str) -> Iterator[Ranks]:
    device = _device(device_name)
    if not (dist.is_available() and dist.is_torchelastic_launched()):
        yield Ranks(0, 1, device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    yield Ranks(dist.get_rank(), dist.get_world_size(), device)
    dist.barrier()
    dist.destroy_process_group()
