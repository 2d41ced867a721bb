"""Runs a plan on tensors: allocate, launch on the current stream, and merge split work."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ...formula.graph import COLUMN, PAIR, ROW
from ...formula.program import OUT_OF_RANGE, Program, Sizes, broadcast_batches, measure, parse, results
from .. import reference
from . import rowwise
from .plan import Plan, Side, load, variant_for
from .source import Call, Kernel, is_interpreted

# Reductions are split until there are about this many programs, a few for each multiprocessor. It is the
# same on every GPU, so that the order of a sum is too.
PROGRAMS = 1024
# A split has this many streamed samples at least.
SHORTEST_SPAN = 256
# Collecting in splits takes a pass to count, which pays only for this few programs.
FEWEST_UNSPLIT = 64
# The partial results of a split reduction have this many elements at most.
MOST_PARTIAL = 2**25
# The rows of tiles in a band of a stored matrix.
BAND = 8
CENTRE_SAMPLES = 9


def _blocks(length: int, step: int) -> int:
    return -(-length // step)


class _Run:
    def __init__(
        self,
        plan: Plan,
        sizes: Sizes,
        tensors: Sequence[Tensor],
        numbers: Sequence[float],
        dtype: torch.dtype,
        k: int,
    ) -> None:
        self.plan, self.program, self.sizes, self.numbers = plan, plan.program, sizes, numbers
        self.dtype, self.k, self.device = dtype, k, tensors[0].device
        self.shapes = [shape for shape, _ in results(self.program, sizes, dtype, k)]
        self.items, self.samples = math.prod(sizes.batch), {ROW: sizes.rows, COLUMN: sizes.columns}
        self.lengths = {"rows": sizes.rows, "columns": sizes.columns, "k": k}
        self.lengths |= {f"features{axis}": length for axis, length in enumerate(sizes.features)}
        self.tensors = {f"x{index}": tensor for index, tensor in enumerate(tensors)}
        if plan.messages:
            self.tensors["flags"] = self.zeros([len(plan.messages)], torch.int32)

    def empty(self, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
        return torch.empty(shape, dtype=dtype or self.dtype, device=self.device)

    def zeros(self, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
        return self.empty(shape, dtype).zero_()

    def launch(
        self,
        kernel: Kernel,
        tasks: int,
        outputs: Sequence[Tensor] = (),
        batch: tuple[int, ...] | None = None,
        **lengths: int,
    ) -> None:
        """`tasks` programs for each batch item."""
        batch = self.sizes.batch if batch is None else batch
        tensors = self.tensors | {f"r{index}": output for index, output in enumerate(outputs)}
        call = Call(tensors, self.numbers, self.lengths | lengths | {"tasks": tasks}, batch)
        kernel.launch(call, tasks * math.prod(batch))

    def fill_side(self, side: Side, slots: int, spacing: int = 1) -> None:
        # A side that the batch items share is computed once.
        shapes = [(self.tensors[name].shape, rank) for name, rank in side.reads]
        batch = broadcast_batches([(1,) * len(self.sizes.batch), *(s[: len(s) - rank] for s, rank in shapes)])
        for (_, feature, name, _), is_matrix in side.values:
            if feature is None:
                self.tensors[name] = self.empty((*batch, slots))
                continue
            length = self.sizes.features[feature]
            if is_matrix:
                depth = self.plan.geometry.depth
                allocate = self.zeros if length % depth else self.empty
                self.tensors[name] = allocate((*batch, slots, _blocks(length, depth) * depth))
            else:
                self.tensors[name] = self.empty((*batch, length, slots)).mT
        tasks, count = _blocks(slots, rowwise.HEIGHT), self.samples[side.axis]
        self.launch(side.kernel, tasks, (), batch, slots=slots, count=count, spacing=spacing)

    def prepare(self) -> None:
        for side in self.plan.centres:
            # A median: outliers do not move it, and whole numbers stay whole.
            self.fill_side(side, CENTRE_SAMPLES, max(self.samples[side.axis] // CENTRE_SAMPLES, 1))
            name = side.values[0][0].name
            self.tensors[name] = self.tensors[name].sort(-2).values[..., CENTRE_SAMPLES // 2, :]
        for side in self.plan.sides:
            edge = self.plan.geometry.side(side.axis)
            self.fill_side(side, _blocks(self.samples[side.axis], edge) * edge)

    def most_splits(self, blocks: int) -> int:
        elements = max(sum(math.prod(shape) for shape in self.shapes), 1)
        return max(min(_blocks(PROGRAMS, blocks * self.items), MOST_PARTIAL // elements), 1)

    def split(self, shortest: int = 0, enough: int = PROGRAMS) -> tuple[int, int]:
        """Divide the streamed samples. Gives the splits, and the tasks of a batch item."""
        kept, height, width, *_ = self.plan.geometry
        blocks, streamed = _blocks(self.samples[kept], height), self.samples[PAIR - kept]
        wanted = 1 if blocks * self.items >= enough else self.most_splits(blocks)
        span = _blocks(max(_blocks(streamed, wanted), shortest, SHORTEST_SPAN), width) * width
        splits = _blocks(streamed, span)
        self.lengths |= {"span": span, "blocks": blocks}
        return splits, blocks * splits

    def partials(self, splits: int) -> list[Tensor]:
        """Totals `[*batch, splits, kept, features]`, with neighbouring samples adjacent."""
        batch, rank = self.sizes.batch, len(self.sizes.batch)
        return [
            self.zeros((*batch, splits, *shape[rank:][::-1]), torch.float64).transpose(rank + 1, -1)
            for shape in self.shapes
        ]

    def merged(self, partials: Sequence[Tensor]) -> list[Tensor]:
        totals = [partial.sum(len(self.sizes.batch)) for partial in partials]
        return [self.empty(total.shape).copy_(total) for total in totals]

    def each(self) -> list[Tensor]:
        count = self.sizes.pairs if self.program.pairs == "listed" else self.sizes.rows
        outputs = [self.empty(shape) for shape in self.shapes]
        self.launch(
            self.plan.kernel, _blocks(count, rowwise.HEIGHT), outputs, slots=count, count=count, spacing=1
        )
        return outputs

    def segments(self) -> list[Tensor]:
        slots = self.samples[self.program.keep]
        rows, columns = self.tensors["x0"].long(), self.tensors["x1"].long()
        # The kernel must meet an index that is too large, to report it.
        beyond = (rows >= self.sizes.rows) | (columns >= self.sizes.columns)
        owners = torch.where(beyond, 0, rows if self.program.keep == ROW else columns).contiguous()
        owners, self.tensors["order"] = owners.sort(dim=-1, stable=True)
        edges = torch.arange(slots + 1, device=self.device).expand(*owners.shape[:-1], -1).contiguous()
        self.tensors["bounds"] = torch.searchsorted(owners, edges)
        blocks = _blocks(slots, rowwise.HEIGHT)
        splits = min(self.most_splits(blocks), _blocks(self.sizes.pairs, 4 * slots))
        partials = self.partials(splits)
        self.launch(self.plan.kernel, blocks * splits, partials, slots=slots, splits=splits)
        return self.merged(partials)

    def store(self) -> list[Tensor]:
        _, height, width, *_ = self.plan.geometry
        outputs = [self.empty(shape) for shape in self.shapes]
        down, across = _blocks(self.sizes.rows, height), _blocks(self.sizes.columns, width)
        band = min(down, BAND)
        self.launch(self.plan.kernel, _blocks(down, band) * band * across, outputs, band=band)
        return outputs

    def sum(self) -> list[Tensor]:
        splits, tasks = self.split()
        partials = self.partials(splits)
        self.launch(self.plan.kernel, tasks, partials)
        if self.program.reduction == "sum":
            return self.merged(partials)
        tops, *sums = partials
        shift = tops.amax(-2).nan_to_num(0, 0, 0)
        # A split with an infinite logit has summed without a shift.
        decay = (tops.nan_to_num(posinf=0, neginf=-math.inf) - shift.unsqueeze(-2)).exp()
        sums = [total.mul_(decay if total.ndim == decay.ndim else decay.unsqueeze(-1)) for total in sums]
        return [shift.to(self.dtype), *self.merged(sums)]

    def counts(self, kernel: Kernel, splits: int, tasks: int) -> Tensor:
        self.tensors["counts"] = self.empty((*self.sizes.batch, splits, self.sizes.rows), torch.int64)
        self.launch(kernel, tasks)
        return self.tensors["counts"]

    def count(self) -> list[Tensor]:
        return [self.counts(self.plan.kernel, *self.split()).sum(-2)]

    def collect(self) -> list[Tensor]:
        splits, tasks = self.split(enough=FEWEST_UNSPLIT)
        cursors = self.tensors[f"x{len(self.program.operands) - 1}"].unsqueeze(-2)
        if splits > 1:
            counts = self.counts(self.plan.counter, splits, tasks)
            cursors = cursors + counts.cumsum(-2) - counts
        self.tensors["cursors"] = cursors
        outputs = [self.zeros([self.k]), self.zeros([self.k], torch.int64)]
        self.launch(self.plan.kernel, tasks, outputs)
        return outputs

    def select(self) -> list[Tensor]:
        k, largest = self.k, self.program.reduction == "largest"
        # Each split fills a heap of its own, which is wasted work unless it sees many more than k columns.
        splits, tasks = self.split(shortest=32 * k)
        shape = (*self.sizes.batch, splits, k, self.sizes.rows)
        values = self.empty(shape).fill_(-math.inf if largest else math.inf).mT
        columns = self.empty(shape, torch.int64).fill_(-1).mT
        self.launch(self.plan.kernel, tasks, [values, columns], levels=k.bit_length())
        columns, order = columns.transpose(-2, -3).flatten(-2).sort(-1)
        found = values.transpose(-2, -3).flatten(-2).gather(-1, order), columns
        best = reference.merge_best([t[..., :k] for t in found], [t[..., k:] for t in found], largest)
        return [result.contiguous() for result in best]

    def compute(self) -> list[Tensor]:
        program = self.program
        if program.pairs in ("rows", "listed"):
            return self.each() if program.pairs == "rows" or program.keep == PAIR else self.segments()
        self.prepare()
        if program.is_differentiable:
            return self.store() if program.keep == PAIR else self.sum()
        return {"count": self.count, "collect": self.collect}.get(program.reduction, self.select)()

    def checked(self, program: Program, outputs: list[Tensor]) -> list[Tensor]:
        """Raise for a failed check. A graph under capture cannot wait for the answer, and gives NaN."""
        flags = self.tensors["flags"]
        if is_capturing(self.device) or (self.plan.messages == (OUT_OF_RANGE,) and _has_own_list(program)):
            return [t.masked_fill_(flags.any(), math.nan) if t.is_floating_point() else t for t in outputs]
        for message, failed in zip(self.plan.messages, flags.tolist(), strict=True):
            if failed:
                raise ValueError(message)
        return outputs


def _has_own_list(program: Program) -> bool:
    """Whether the listed pairs come from a search, which also gave their entries, or from a forward pass that
    has checked them. Neither is worth waiting for the device."""
    root = program.roots[0]
    return program.keep != PAIR or (root.op == "declared" and root.args[0].op == "operand")


def is_capturing(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


def _moved(tensor: Tensor, device: torch.device) -> Tensor:
    """A lone number from the CPU travels as an argument, since a copy would wait for the stream."""
    if tensor.is_cpu and tensor.numel() == 1 and device.type != "cpu":
        return torch.full(tensor.shape, tensor.item(), dtype=tensor.dtype, device=device)
    return tensor.to(device)


def run(
    text: str, tensors: Sequence[Tensor], numbers: Sequence[float], dtype: torch.dtype, k: int
) -> list[Tensor]:
    program = parse(text)
    sizes = measure(program, [tensor.shape for tensor in tensors])
    if unknown := [tensor.dtype for tensor in tensors if tensor.is_complex() or tensor.is_quantized]:
        raise TypeError(f"cannot compute with {unknown[0]}; convert to a real floating-point dtype")
    if 0 in (*sizes.batch, sizes.rows, sizes.columns, sizes.pairs) or (program.selects and k == 0):
        # With no pair to compute, this only allocates.
        return reference.run(text, tensors, numbers, dtype, k, 0)
    device = next((tensor.device for tensor in tensors if not tensor.is_cpu), tensors[0].device)
    if device.type != "cuda" and not is_interpreted():
        raise ValueError(f"Triton needs CUDA tensors or TRITON_INTERPRET=1, got tensors on {device}")
    plan = load(text, variant_for(program, sizes, dtype == torch.float64))
    # Triton launches on the current device. An index of -1 leaves that as it is.
    with torch.cuda.device(-1 if device.index is None else device.index):
        work = _Run(plan, sizes, [_moved(tensor.detach(), device) for tensor in tensors], numbers, dtype, k)
        outputs = work.compute()
        return work.checked(program, outputs) if plan.messages else outputs
