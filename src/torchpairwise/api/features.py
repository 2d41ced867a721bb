"""`make_feature_pairwise`: encode each sample once, then compare the features."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ..catalog.entry import Entry
from ..streaming.expression import Expression
from ..streaming.inputs import as_tensor
from ..streaming.terms import of_tiles
from . import binding, modes
from .arguments import arguments, check_count, result_dtype
from .callables import BlockTiles
from .names import check_choice, resolve
from .selectors import compare

Encoder = Callable[[Tensor], Any]
TOWERS = ("query", "reference")


class FeatureComparison(binding.Comparison):
    """A module that compares samples by their encodings. Make one with `make_feature_pairwise`."""

    def __init__(
        self,
        encoder: Encoder | Sequence[Encoder],
        metric: str | None = None,
        *,
        head: Callable[..., Tensor] | None = None,
        mode: str | None = None,
        sample_ndim: int = 1,
        encode_chunk_size: int | None = None,
        **metric_kwargs: Any,
    ) -> None:
        super().__init__()
        towers: list[Any] = (
            list(encoder) if isinstance(encoder, (tuple, list, torch.nn.ModuleList)) else [encoder]
        )
        if len(towers) not in (1, 2) or not all(map(callable, towers)):
            raise TypeError("encoder must be a callable, or a pair (query, reference) of them")
        if (metric is None) == (head is None):
            raise ValueError("give exactly one of metric, a name, and head, a callable")
        if not (isinstance(metric, str) or callable(head)):
            raise TypeError(
                f"metric must be a name and head a callable, got {head if metric is None else metric!r}"
            )
        check_count("sample_ndim", sample_ndim, 0)
        if encode_chunk_size is not None:
            check_count("encode_chunk_size", encode_chunk_size, 1)
        self.encoder, self.reference_encoder = towers[0], None if towers[-1] is towers[0] else towers[1]
        self.head = resolve(head if metric is None else metric)
        if isinstance(self.head, Entry):
            arguments(self.head, metric_kwargs)
        elif given := [name for name, value in metric_kwargs.items() if value is not None]:
            raise TypeError(f"a head takes no metric options, got {', '.join(given)}")
        self.role, self.sample_ndim, self.encode_chunk_size = (
            binding.role_of(self.head),
            sample_ndim,
            encode_chunk_size,
        )
        self.is_directed = self.reference_encoder is not None or binding.is_directed(self.head)
        self.mode = getattr(self.head, "mode", "all_pairs") if mode is None else mode
        self._check_mode(self.mode, self.mode != "condensed")
        # As attributes, tensors among the options train and move with the module.
        self._option_names = list(metric_kwargs)
        for name, value in metric_kwargs.items():
            is_buffer = isinstance(value, Tensor) and not isinstance(value, torch.nn.Parameter)
            (self.register_buffer if is_buffer else self.__setattr__)(name, value)

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._option_names}

    def _check_mode(self, mode: str, has_x2: bool) -> None:
        symmetric = self.reference_encoder is None and getattr(self.head, "symmetric", True)
        name = "its metric or head" if self.reference_encoder is None else "a pair of encoders"
        modes.check_mode(mode, has_x2, symmetric, name)

    def encode(self, x: Any, *, single: bool = False, tower: str | None = None) -> Any:
        """The features of `x [..., N, *sample]`, or with `single` of `x [..., *sample]`, in the same axes.

        `tower` is `"query"` or `"reference"`, and is required if the encoders differ.
        """
        if tower is not None or self.reference_encoder is not None:
            check_choice("tower", tower, TOWERS)
        x = as_tensor(x, "x")
        split = x.ndim - self.sample_ndim
        if split < (0 if single else 1) or x.numel() == 0:
            axes = "..." if single else "..., samples"
            raise ValueError(
                f"the input must be [{axes}] followed by {self.sample_ndim} axes (sample_ndim), and not "
                f"empty; got {list(x.shape)}"
            )
        flat = x.reshape((-1, *x.shape[split:]))
        encoder = self.encoder
        if tower == "reference" and self.reference_encoder is not None:
            encoder = self.reference_encoder
        chunks = [flat] if self.encode_chunk_size is None else flat.split(self.encode_chunk_size)

        def joined(*parts: Any) -> Tensor:
            for part, chunk in zip(parts, chunks, strict=True):
                if not isinstance(part, Tensor) or part.shape[:1] != chunk.shape[:1]:
                    got = list(part.shape) if isinstance(part, Tensor) else type(part).__name__
                    raise ValueError(
                        f"encoder must give tensors [{len(chunk)}, ...], a row per sample; got {got}"
                    )
            whole = torch.cat(parts) if len(parts) > 1 else parts[0]
            return whole.reshape((*x.shape[:split], *whole.shape[1:]))

        return pytree.tree_map(joined, *[encoder(chunk) for chunk in chunks])

    def prepare(self, x1: Any, x2: Any = None, *, mode: str | None = None) -> PreparedFeatureComparison:
        """Encode now. The result compares when it is called, and can stand for `x1` in `lazy` and `knn`."""
        mode = self.mode if mode is None else mode
        self._check_mode(mode, x2 is not None)
        encode = functools.partial(self.encode, single=mode == "single")
        first = encode(x1, tower="query")
        if self.reference_encoder is None and (x2 is None or x2 is x1):
            second = None if x2 is None else first
        else:
            second = encode(x1 if x2 is None else x2, tower="reference")
        ranks = [as_tensor(x, "x").ndim - self.sample_ndim for x in (x1, x1 if x2 is None else x2)]
        return PreparedFeatureComparison(first, second, mode, self, x2 is None, (ranks[0], ranks[1]))

    def bind(self, x1: Any, x2: Any) -> Expression:
        return self.prepare(x1, x2, mode="all_pairs").bind()

    def forward(self, x1: Any, x2: Any = None, *, mode: str | None = None) -> Tensor:
        """Compare `x1 [..., N, *sample]` with `x2 [..., M, *sample]`, in a mode of `compare`."""
        return self.prepare(x1, x2, mode=mode)()


@dataclass(frozen=True, eq=False)
class PreparedFeatureComparison(binding.Prepared):
    """Encoded samples. Calling this compares them, and never runs the encoder."""

    features1: Any
    features2: Any  # None where features1 serves both sides
    mode: str
    comparison: FeatureComparison
    is_self: bool
    leading_ranks: tuple[int, int]  # how many axes of each side's features are not a sample's own

    @property
    def role(self) -> str | None:  # type: ignore[override]
        return self.comparison.role

    def _has_metric(self) -> bool:
        """Also checks that the features are its samples, since extra axes would pass for a batch."""
        head = self.comparison.head
        if not isinstance(head, (Entry, binding.Comparison)):
            return False
        wanted = head.sample_ndims if isinstance(head, Entry) else (head.sample_ndim,)
        for features, leading in zip((self.features1, self.features2), self.leading_ranks, strict=True):
            ranks = tuple(leaf.ndim - leading for leaf in pytree.tree_leaves(features) if leaf is not None)
            if features is not None and ranks != wanted:
                raise ValueError(
                    f"the metric compares features of {list(wanted)} axes a sample, but the encoder gave "
                    f"{list(ranks)}; flatten them in the encoder, or give a head"
                )
        return True

    def __call__(self) -> Tensor:
        head = self.comparison.head
        if self._has_metric():
            return compare(self.features1, self.features2, head, mode=self.mode, **self.comparison.options)
        return modes.dense(self._head_in_tiles(), self.mode)

    def bind(self) -> Expression:
        if self.mode != "all_pairs":
            raise ValueError(f"only features prepared with mode='all_pairs' make a matrix, got {self.mode!r}")
        if self._has_metric():
            return binding.expression(
                self.features1, self.features2, self.comparison.head, self.comparison.options
            )
        return self._head_in_tiles()

    def _head_in_tiles(self) -> Expression:
        sides = self.features1, self.features1 if self.features2 is None else self.features2
        (x1, restore1), (x2, restore2) = map(_as_vectors, sides, self.leading_ranks)
        if self.mode == "single":
            x1, x2 = modes.as_collections(x1, x2, 1)
        head, leaves = self.comparison.head, pytree.tree_leaves(sides)
        return of_tiles(BlockTiles(lambda a, b: head(restore1(a), restore2(b)), x1, x2), result_dtype(leaves))


def _as_vectors(features: Any, leading_rank: int) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """Nested features as one vector for each sample, and the way back from `[n, D]`."""
    leaves, structure = pytree.tree_flatten(features)
    shapes = [leaf.shape[leading_rank:] for leaf in leaves]
    # float64 carries integers that a narrower float would round.
    common = leaves[0].dtype if all(leaf.dtype == leaves[0].dtype for leaf in leaves) else torch.float64
    vectors = torch.cat([leaf.unsqueeze(-1).flatten(leading_rank).to(common) for leaf in leaves], -1)

    def restore(rows: Tensor) -> Any:
        parts = zip(rows.split([math.prod(shape) for shape in shapes], -1), shapes, leaves, strict=True)
        restored = [part.reshape((len(rows), *shape)).to(leaf.dtype) for part, shape, leaf in parts]
        return pytree.tree_unflatten(restored, structure)

    return vectors, restore


def make_feature_pairwise(
    encoder: Encoder | Sequence[Encoder],
    metric: str | None = None,
    *,
    head: Callable[..., Tensor] | None = None,
    mode: str | None = None,
    sample_ndim: int = 1,
    encode_chunk_size: int | None = None,
    **metric_kwargs: Any,
) -> FeatureComparison:
    """A comparison that encodes each sample once and compares the features.

    The result is a module, called as `(x1, x2=None)`, and is also accepted as `metric=`.

    Args:
        encoder: Takes `[n, *sample]` and gives a tensor `[n, ...]`, or tuples, lists and dicts of them. A
            pair `(query, reference)` encodes x1 and x2 differently.
        metric: The name of the metric between features, with its options in `metric_kwargs`.
        head: In place of `metric`: a comparison from `make_pairwise`, or a callable that takes the features
            of n and of m samples and gives `[n, m]`.
        mode: As in `compare`; by default the head's, or `"all_pairs"`.
        sample_ndim: How many trailing axes of the input make one sample.
        encode_chunk_size: The most samples in one call of the encoder.
    """
    return FeatureComparison(
        encoder,
        metric,
        head=head,
        mode=mode,
        sample_ndim=sample_ndim,
        encode_chunk_size=encode_chunk_size,
        **metric_kwargs,
    )
