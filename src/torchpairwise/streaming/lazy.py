"""The lazy matrix that users hold, and its consumers."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..dispatch.replay import step
from ..formula.graph import COLUMN, PAIR, ROW
from . import masks, methods, programs, ranks, statistics, terms
from .entrywise import Entrywise, combine, exact
from .expression import Expression, cast
from .inputs import as_factor, as_indices, as_integer, as_integers, as_tensor, as_vector, check_chunk_size
from .linear import Dims, LinearMap, floating
from .selection import Selection, as_dtype

REDUCTIONS = "sum mean prod logsumexp count_nonzero min max amin amax argmin argmax all any var std".split()


def _as_sum(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point else torch.int64


class LazyPairwise(Entrywise):
    """A matrix `[..., N, M]` whose entries are computed when they are needed and never stored.

    It holds references to its inputs and caches nothing. Make one with `torchpairwise.lazy` or `as_lazy`.

    A consumer's `dim` is -2 (rows), -1 (columns) or both (None). `exclude_self` leaves out the diagonal, and
    `mask` the pairs where it is False: it is a `PairMask`, a bool lazy matrix or a bool tensor.
    """

    def select(self, exclude_self: bool = False, mask: Any = None) -> Selection:
        """The entries of each row that are neither padding, excluded nor masked."""
        if exclude_self and self.shape[-2] != self.shape[-1]:
            raise ValueError(f"exclude_self needs as many rows as columns, got shape {list(self.shape)}")
        entries, condition = self.expression, None
        if mask is not None:
            condition = masks.condition(mask, self.shape, self.device)
            # The mask may bring batch axes or float64, which every pass must then have.
            entries = terms.first(entries, condition)
        others = terms.leaf("off diagonal", symmetric=True) if exclude_self else None
        return Selection(entries, terms.both(others, condition, self.not_padding()))

    def _along(self, dim: Dims, exclude_self: bool, mask: Any, in_order: bool = False) -> Selection:
        dims = self._dims(dim)
        selection = Selection(*self.select(exclude_self, mask)[:2], len(dims) == 2)
        # The longer side is kept until last, since it fills the vector lanes better.
        if dims == [-2] or (selection.whole and not in_order and self.shape[-1] > self.shape[-2]):
            return selection.transposed()
        return selection

    def _finish(self, result: Tensor, dim: Dims, keepdim: bool, dtype: torch.dtype | None = None) -> Tensor:
        return self._kept(as_dtype(result, dtype or floating(self.dtype)), self._dims(dim), keepdim)

    @methods.replaying
    def to_dense(self) -> Tensor:
        """Every entry, with 0 for padding. A result larger than memory raises MemoryError."""
        computed = self.expression.arithmetic
        self._check_fits(computed.itemsize + (self.dtype != computed) * self.dtype.itemsize)
        return self.padded_with_zeros().stored()

    def diagonal(self) -> Tensor:
        """The entries `(i, i)`, as `[..., min(N, M)]`."""
        places = torch.arange(min(self.shape[-2:]), device=self.device)
        return as_dtype(self.padded_with_zeros().at(places, places), self.dtype)

    def block(self, rows: Any, columns: Any) -> Tensor:
        """The dense matrix of some rows and columns, each given as 1-D int64 indices."""
        rows = as_indices(rows, self.shape[-2], self.device, "rows")
        columns = as_indices(columns, self.shape[-1], self.device, "columns")
        return self.take(rows, columns).to_dense()

    def take(self, rows: Any, columns: Any) -> LazyPairwise:
        """The lazy matrix of some rows and columns: int64 `[..., k]`, at least 0, or None for all."""
        rows = None if rows is None else as_integers(rows, self.device, "rows")
        columns = None if columns is None else as_integers(columns, self.device, "columns")
        return LazyPairwise(self.padded_with_zeros().restricted(rows, columns))

    def split_diagonal(self) -> tuple[LinearMap | None, Tensor | None]:
        texts = programs.split_diagonal(self.expression.text)
        if texts[1] is None or self.shape[-2] != self.shape[-1]:
            return self, None
        rest = None if texts[0] is None else self._with(self.expression.with_text(texts[0]))
        return rest, self._with(self.expression.with_text(texts[1])).diagonal()

    @methods.replaying
    def matmul(self, values: Any) -> Any:
        """The product with a vector `[M]` or matrices `[..., M, Q]`. With a lazy matrix it stays lazy."""
        if isinstance(values, LinearMap):
            return super().matmul(values)
        values = as_factor(values, self.shape[-1], self.device, "values")
        dtype = floating(torch.promote_types(self.dtype, values.dtype))
        if programs.split_diagonal(self.expression.text)[0] is None and self.shape[-2] == self.shape[-1]:
            diagonal = self._with(self.expression.with_dtype(dtype)).diagonal()
            return (diagonal[..., None] if values.ndim > 1 else diagonal) * self._without_padding(values)
        return cast(statistics.product(self.select(), values), dtype)

    def _without_padding(self, values: Tensor) -> Tensor:
        if self.present is None:
            return values
        return torch.where(self.present[1][..., None] if values.ndim > 1 else self.present[1], values, 0)

    @methods.replaying
    def softmax_matmul(self, values: Any, *, exclude_self: bool = False, mask: Any = None) -> Tensor:
        """`softmax(A, -1) @ values`, in one pass. A row with nothing to attend to gives 0."""
        values = as_factor(values, self.shape[-1], self.device, "values")
        columns = self._without_padding(values if values.ndim > 1 else step(Tensor.unsqueeze, values, -1))
        product = statistics.softmax_product(self.select(exclude_self, mask), columns)
        dtype = floating(torch.promote_types(self.dtype, values.dtype))
        return cast(product if values.ndim > 1 else step(Tensor.squeeze, product, -1), dtype)

    def softmax(self, dim: int = -1, *, exclude_self: bool = False, mask: Any = None) -> LinearMap:
        """The softmax of each row, as a linear-only map."""
        if self._dims(dim) != [-1]:
            raise ValueError(f"softmax takes only dim=-1, got {dim}; use .mT.softmax().mT for columns")
        entries, eligible, _ = self.select(exclude_self, mask)
        kept = None if eligible is None else LazyPairwise(terms.spanning(eligible, entries))
        return Softmax(self._with(entries), kept)

    @methods.replaying
    def topk(
        self,
        k: int,
        dim: int = -1,
        largest: bool = True,
        sorted: bool = True,
        *,
        exclude_self: bool = False,
        mask: Any = None,
    ) -> Any:
        """The `k` largest or smallest entries along `dim`, as `(values, indices)`, always in order.

        Ties go to the lower index, and NaN ranks as the largest value. A slot that is left empty has index -1
        and an infinite value.
        """
        values, indices = self._along(as_integer(dim, "dim"), exclude_self, mask).best(k, largest)
        found = as_dtype(values, self.dtype), indices
        return step(
            methods.named_pair,
            "topk",
            *[step(Tensor.transpose, x, -2, -1) if self._dims(dim) == [-2] else x for x in found],
        )

    sum = methods.reduction(statistics.total, _as_sum, "The sum, which is 0 for no entries.")
    mean = methods.reduction(statistics.mean, floating, "The mean, which is NaN for no entries.")
    prod = methods.reduction(statistics.prod, _as_sum, "The product, which is 1 for no entries.")
    logsumexp = methods.reduction(
        statistics.logsumexp, floating, "`log(Σ exp)`, which is -inf for no entries."
    )
    count_nonzero = methods.reduction(
        statistics.count_nonzero, lambda _: torch.int64, "How many entries are not 0."
    )
    min, max = methods.extreme(False, "values and indices"), methods.extreme(True, "values and indices")
    amin, amax = methods.extreme(False, "values"), methods.extreme(True, "values")
    argmin, argmax = methods.extreme(False, "indices"), methods.extreme(True, "indices")

    any = methods.verdict(
        False, "Whether some entry is not 0 or satisfies `predicate`, which maps a tile to bools."
    )
    all = methods.verdict(
        True, "Whether every entry is not 0 or satisfies `predicate`, which maps a tile to bools."
    )

    def _count(self, comparison: str, predicate: Any, dim: Dims, exclude_self: bool, mask: Any) -> Tensor:
        if predicate is None:
            return statistics.count_nonzero(self._along(dim, exclude_self, mask), comparison)
        _refuse_mask(mask, "a predicate")
        try:
            verdicts = predicate(self)
        except (TypeError, AttributeError):
            # It does something that only a tensor can; if it is simply wrong, it raises again.
            return ranks.count_in_bands(self._along(dim, exclude_self, None), predicate, comparison == "ne")
        if not isinstance(verdicts, LazyPairwise) or verdicts.dtype != torch.bool:
            raise TypeError(f"predicate must give a bool for each entry, got {verdicts!r}")
        return verdicts._count(comparison, None, dim, exclude_self, None)

    var, std = methods.spread(False, "The variance."), methods.spread(True, "The standard deviation.")
    weighted_var = methods.weighted_spread(False, "`Σw(a - μ)² / (W - correction·Σw²/W)`, where `W = Σw`.")
    weighted_std = methods.weighted_spread(True, "The root of `weighted_var`.")

    def weighted_mean(
        self,
        weights: Any,
        dim: Dims = -1,
        *,
        keepdim: bool = False,
        exclude_self: bool = False,
        mask: Any = None,
    ) -> Tensor:
        """`weights`, at least 0, are a vector along `dim` or a lazy matrix. No weight at all gives NaN."""
        selection, term, dtype = self._weighted(weights, dim, exclude_self, mask)
        return self._finish(statistics.mean(selection, term), dim, keepdim, dtype)

    def _weighted(
        self, weights: Any, dim: Dims, exclude_self: bool, mask: Any
    ) -> tuple[Selection, Expression, torch.dtype]:
        dims = self._dims(dim)
        if isinstance(weights, LinearMap):
            matrix, term = self._beside(weights)
        elif len(dims) == 1:
            vector = as_vector(weights, self.shape[dims[0]], self.device, "weights")
            matrix, term = self, terms.tensor(vector, ROW if dims == [-2] else COLUMN)
        else:
            raise ValueError("weights over both axes must be a lazy matrix; use as_lazy, or give one dim")
        dtype = floating(torch.promote_types(self.dtype, term.dtype))
        selection = matrix._along(dim, exclude_self, mask, in_order=True)
        return selection, term.transposed() if dims == [-2] else term, dtype

    def _beside(self, other: Any) -> tuple[LazyPairwise, Expression]:
        """This matrix with the batch axes and the padding of both, and the entries of the other."""
        other = as_lazy(other)
        both = combine("mul", self, other)
        return LazyPairwise(terms.first(self.expression, other.expression), both.present), other.expression

    def median(
        self, dim: Dims = -1, *, keepdim: bool = False, exclude_self: bool = False, mask: Any = None
    ) -> Tensor:
        """The median: of an even number of entries, the lower of the two in the middle."""
        _refuse_mask(mask, "median")
        middle = ranks.quantile(self._along(dim, exclude_self, None), 0.5, "lower")
        return self._finish(middle, dim, keepdim, self.dtype)

    def quantile(
        self,
        q: float,
        dim: Dims = -1,
        *,
        interpolation: str = "linear",
        keepdim: bool = False,
        exclude_self: bool = False,
        mask: Any = None,
    ) -> Tensor:
        """The quantile `q`, between 0 and 1, with `interpolation` as in `torch.quantile`."""
        _refuse_mask(mask, "quantile")
        return self._finish(
            ranks.quantile(self._along(dim, exclude_self, None), q, interpolation), dim, keepdim
        )

    def reduce(
        self,
        reduction: str = "sum",
        dim: Dims = None,
        *,
        correction: float | None = None,
        keepdim: bool = False,
        exclude_self: bool = False,
        mask: Any = None,
    ) -> Any:
        """Call the consumer with this name."""
        if reduction not in REDUCTIONS:
            raise ValueError(f"reduction must be one of {', '.join(REDUCTIONS)}, got {reduction!r}")
        if correction is not None and reduction not in ("var", "std"):
            raise TypeError(f"correction is for var and std, not for {reduction}")
        options = {} if correction is None else {"correction": correction}
        return getattr(self, reduction)(dim, keepdim=keepdim, exclude_self=exclude_self, mask=mask, **options)

    def frobenius_inner_product(self, other: Any, *, center: bool = False, normalize: bool = False) -> Tensor:
        """`Σ A·B`, of the double-centred matrices if `center`, and over both norms if `normalize`."""
        matrix, entries = self._beside(other)
        inner = statistics.inner_product(matrix._along(None, False, None, True), entries, center, normalize)
        return inner.to(floating(torch.promote_types(self.dtype, entries.dtype)))

    def hsic(self, other: Any, *, unbiased: bool = False) -> Tensor:
        """The Hilbert-Schmidt independence criterion between two kernel matrices of the same samples."""
        matrix, entries = self._beside(other)
        size, least = self.shape[-1], 4 if unbiased else 2
        if self.shape[-2] != size or size < least:
            raise ValueError(f"hsic needs square matrices of at least {least} rows, got {list(self.shape)}")
        selection = matrix._along(None, unbiased, None, True)
        inner = statistics.inner_product(selection, entries, True, False, unbiased)
        n = size if matrix.present is None else matrix.present[0].sum(-1)
        estimate = inner / (n * (n - 3) if unbiased else (n - 1) ** 2)
        return estimate.to(floating(torch.promote_types(self.dtype, entries.dtype)))

    def displacement(self, *, normalize: bool = False) -> Tensor:
        """`Σⱼ K(i, j)·(yⱼ - xᵢ)`, as `[..., N, D]`. `normalize` divides by the row's sum, or gives 0."""
        return statistics.displacement(self.select(), *self._points(), normalize).to(floating(self.dtype))

    def residual_outer_product(self, *, normalize: bool = False, center: bool = False) -> Tensor:
        """`Σⱼ K(i, j)·d·dᵀ` for `d = yⱼ - xᵢ`, as `[..., N, D, D]`. `center` first removes the mean `d`."""
        moments = statistics.outer_product(self.select(), *self._points(), normalize, center)
        return moments.to(floating(self.dtype))

    def _points(self) -> tuple[Tensor, Tensor]:
        if self.points is None:
            raise TypeError("this needs a matrix made by lazy(x, y, ...) from one pair of sets of vectors")
        return self.points


def _refuse_mask(mask: Any, consumer: str) -> None:
    if mask is not None:
        raise TypeError(f"{consumer} takes no mask, only exclude_self")


def as_lazy(matrix: Any, *, chunk_size: int | None = None) -> Any:
    """A dense `matrix [..., N, M]` as a lazy one, which shares its memory. A lazy one stays as it is."""
    side = check_chunk_size(chunk_size)
    if isinstance(matrix, LinearMap):
        if side and isinstance(matrix, LazyPairwise):
            return matrix._with(Expression(*matrix.expression[:5], side, matrix.expression.wide))
        return matrix
    matrix = as_tensor(matrix, "matrix")
    if matrix.ndim < 2:
        raise ValueError(f"matrix must be [..., N, M], got {list(matrix.shape)}")
    entries = exact(matrix, PAIR)
    return LazyPairwise(Expression(*entries[:5], side, entries.wide))


class Softmax(LinearMap):
    def __init__(self, logits: LazyPairwise, kept: LazyPairwise | None) -> None:
        super().__init__([logits, kept], logits.shape)
        self.logits = logits
        self.kept = None if kept is None else LazyPairwise(kept.expression.with_dtype(torch.bool))

    def _weights(self) -> Selection:
        return statistics.softmax(
            Selection(self.logits.expression, None if self.kept is None else self.kept.expression)
        )

    def times(self, values: Tensor) -> Tensor:
        return self.logits.softmax_matmul(values, mask=self.kept)

    def transposed_times(self, values: Tensor) -> Tensor:
        return statistics.product(self._weights().transposed(), values)
