"""`make_pairwise`: a user's function of two samples as a comparison with every mode."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..streaming.expression import Expression
from ..streaming.inputs import as_tensor
from ..streaming.terms import of_tiles
from . import modes
from .arguments import check_count, result_dtype
from .binding import Comparison
from .callables import BlockTiles, SampleTiles, traced
from .names import check_choice


class _GivenBackward(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(function: Callable[..., Tensor], _: Any, *operands: Tensor) -> Tensor:
        return function(*operands)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.rule = inputs[1]
        ctx.save_for_backward(*inputs[2:])

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        operands = ctx.saved_tensors
        gradients = ctx.rule(incoming, *operands)
        if not isinstance(gradients, (tuple, list)) or len(gradients) != len(operands):
            raise ValueError(
                f"backward must return {len(operands)} gradients, for both samples and each parameter; "
                "use None for one that has none"
            )
        return None, None, *gradients


class CustomComparison(Comparison):
    """A module that compares collections by a user's function. Make one with `make_pairwise`."""

    def __init__(
        self,
        fn: Callable[..., Tensor],
        *,
        backward: Callable[..., Sequence[Tensor | None]] | None = None,
        parameters: Sequence[Tensor] = (),
        mode: str = "all_pairs",
        sample_ndim: int = 1,
        chunk_size: int | None = None,
        compile: bool = False,
        symmetric: bool = False,
        output_dtype: torch.dtype | None = None,
        name: str | None = None,
        form: str = "scalar",
    ) -> None:
        super().__init__()
        if not callable(fn) or not (backward is None or callable(backward)):
            wrong, value = ("backward", backward) if callable(fn) else ("fn", fn)
            raise TypeError(f"{wrong} must be callable, got {type(value).__name__}")
        if isinstance(parameters, Tensor):
            raise TypeError("parameters must be a sequence of tensors, got one tensor; write (tensor,)")
        if not (output_dtype is None or isinstance(output_dtype, torch.dtype)):
            raise TypeError(f"output_dtype must be a torch.dtype or None, got {output_dtype!r}")
        check_choice("form", form, ("scalar", "broadcast"))
        check_count("sample_ndim", sample_ndim, 0)
        if chunk_size is not None:
            check_count("chunk_size", chunk_size, 1)
        self.fn, self.rule, self.form, self.chunk_size = fn, backward, form, chunk_size
        self.mode, self.sample_ndim, self.symmetric = mode, sample_ndim, symmetric
        self.output_dtype, self.name = output_dtype, name or getattr(fn, "__name__", type(fn).__name__)
        self._check_mode(mode, mode != "condensed")
        self._operand_names = []
        for place, given in enumerate(parameters):
            tensor = as_tensor(given, f"parameters[{place}]")
            register = (
                self.register_parameter if isinstance(tensor, torch.nn.Parameter) else self.register_buffer
            )
            register(f"parameter_{place}", tensor)  # type: ignore[arg-type]
            self._operand_names.append(f"parameter_{place}")
        self._on_blocks = torch.compile(CustomComparison._block) if compile else CustomComparison._block
        self._in_blocks = compile or form == "broadcast"

    def extra_repr(self) -> str:
        return f"name={self.name!r}, mode={self.mode!r}"

    def _check_mode(self, mode: str, has_x2: bool) -> None:
        modes.check_mode(mode, has_x2, self.symmetric, f"{self.name}, made without symmetric=True,")

    def _apply_fn(self, a: Any, b: Any) -> Any:
        operands = [a, b, *(getattr(self, name) for name in self._operand_names)]
        return (
            self.fn(*operands) if self.rule is None else _GivenBackward.apply(self.fn, self.rule, *operands)
        )

    def _block(self, a: Tensor, b: Tensor) -> Any:
        if self.form == "broadcast":
            return self._apply_fn(a[:, None], b[None])
        return torch.vmap(torch.vmap(self._apply_fn, (None, 0)), (0, None))(a, b)

    def _flattened(self, samples: Any, name: str) -> tuple[Tensor, torch.Size]:
        """The samples as vectors, and the shape of one."""
        samples = as_tensor(samples, name)
        split = samples.ndim - self.sample_ndim
        if split < 1 or 0 in samples.shape[split:]:
            raise ValueError(
                f"{name} must be [..., samples] followed by {self.sample_ndim} axes that are not empty "
                f"(sample_ndim), got {list(samples.shape)}"
            )
        return samples.unsqueeze(-1).flatten(split), samples.shape[split:]

    def bind(self, x1: Any, x2: Any) -> Expression:
        is_self = x2 is None or x2 is x1
        x1, shape1 = self._flattened(x1, "x1")
        x2, shape2 = (x1, shape1) if is_self else self._flattened(x2, "x2")
        natural = result_dtype([x1, x2])
        # A compiled formula computes in floats, which would change what integer arithmetic means.
        are_floats = all(x.is_floating_point() or x.dtype == torch.bool for x in (x1, x2))
        bound = None
        if are_floats and self.rule is None and self.sample_ndim == 1 and shape1 == shape2:
            bound = traced(self._apply_fn, x1, x2, is_self and self.symmetric)
        if bound is None:
            function = functools.partial(self._on_blocks, self) if self._in_blocks else self._apply_fn
            arithmetic = torch.promote_types(natural, torch.float32)

            def restored(x: Tensor, shape: torch.Size) -> Tensor:
                return (x.to(arithmetic) if x.is_floating_point() else x).reshape((*x.shape[:-1], *shape))

            tiles = BlockTiles if self._in_blocks else SampleTiles
            source = tiles(
                lambda a, b: function(restored(a, shape1), restored(b, shape2)), x1, x2, self.chunk_size
            )
            bound = of_tiles(source, natural)
        if self.output_dtype is None:
            return bound
        # float32 would round a large integer result.
        return (bound if self.output_dtype.is_floating_point else bound.with_dtype(torch.float64)).with_dtype(
            self.output_dtype
        )

    def forward(self, x1: Any, x2: Any = None, *, mode: str | None = None) -> Tensor:
        """Compare `x1 [..., N, *sample]` with `x2 [..., M, *sample]`, in a mode of `compare`."""
        mode = self.mode if mode is None else mode
        self._check_mode(mode, x2 is not None)
        if mode == "single":
            x1, x2 = modes.as_collections(x1, x2, self.sample_ndim)
        return modes.dense(self.bind(x1, x2), mode)


def make_pairwise(
    fn: Callable[..., Tensor],
    *,
    backward: Callable[..., Sequence[Tensor | None]] | None = None,
    parameters: Sequence[Tensor] = (),
    mode: str = "all_pairs",
    sample_ndim: int = 1,
    chunk_size: int | None = None,
    compile: bool = False,
    symmetric: bool = False,
    output_dtype: torch.dtype | None = None,
    name: str | None = None,
    form: str = "scalar",
) -> CustomComparison:
    """Turn `fn(a, b, *parameters)`, which gives one number for two samples, into a comparison of collections.

    The result is a module, called as `(x1, x2=None, *, mode=None)`, and is also accepted as `metric=`. A
    formula of two float vectors is compiled like a built-in. Anything else runs in tiles under `torch.vmap`.

    Args:
        fn: A function or a module.
        backward: `backward(gradient, a, b, *parameters)` gives a gradient, or None, for each of its
            operands. Without it, `fn` is differentiated.
        parameters: Tensors that every pair shares. They may require gradients.
        mode: The default mode, as in `compare`.
        sample_ndim: How many trailing axes make one sample.
        chunk_size: The most pairs in one tile.
        compile: Run tiles through `torch.compile`.
        symmetric: Promises `fn(a, b) == fn(b, a)`, which allows the condensed mode and lets a compiled
            self-comparison compute one triangle.
        output_dtype: Of the result; by default that of the samples, or the default float for integers.
        name: For messages.
        form: With `"broadcast"`, `fn` takes `[n, 1, *sample]` and `[1, m, *sample]`, gives `[n, m]`, and
            needs no `torch.vmap`.
    """
    return CustomComparison(
        fn,
        backward=backward,
        parameters=parameters,
        mode=mode,
        sample_ndim=sample_ndim,
        chunk_size=chunk_size,
        compile=compile,
        symmetric=symmetric,
        output_dtype=output_dtype,
        name=name,
        form=form,
    )
