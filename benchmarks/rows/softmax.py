"""Logsumexp and softmax products of `-gamma·d²`, and attention, forward and backward."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.accuracy import Judge, Oracle
from benchmarks.problem import Problem, Size
from benchmarks.race import Contestant, Race, compiled
from benchmarks.rows import dot_form, keops
from benchmarks.rows.prepared import Prepared, with_columns

Forward = Callable[[Problem], Tensor]
TARGET = 2


def _logits(p: Problem) -> tp.LazyPairwise:
    return -p.gamma * tp.lazy(p.x, p.y, "sqeuclidean")


def _logsumexp(logits: Tensor, _: Tensor) -> Tensor:
    return logits.logsumexp(-1)


def _softmax_product(logits: Tensor, values: Tensor) -> Tensor:
    return logits.softmax(-1) @ values


def _chunked(consume: Callable[[Tensor, Tensor], Tensor], p: Problem) -> Tensor:
    left, right = dot_form.factors(p.x, p.y, -p.gamma)
    chunks = left.split(dot_form.chunk_rows(p), dim=-2)
    return torch.cat([consume(chunk @ right, p.values) for chunk in chunks], p.x.ndim - 2)


def _broadcast(consume: Any, x: Tensor, y: Tensor, values: Tensor, gamma: float) -> Tensor:
    return consume(-gamma * (x[..., :, None, :] - y[..., None, :, :]).square().sum(-1), values)


def _peers(consume: Callable[[Tensor, Tensor], Tensor], with_keops: Any) -> list[Contestant]:
    return [
        Contestant("chunked torch", partial(_chunked, consume)),
        Contestant(
            "torch.compile", lambda p: compiled(_broadcast)(consume, p.x, p.y, p.values, p.gamma), slow=True
        ),
        Contestant(
            "KeOps", lambda p: with_keops(-p.gamma * keops.differences(p.x, p.y).sqnorm2(), p), slow=True
        ),
    ]


def _keops_softmax(logits: Any, p: Problem) -> Tensor:
    from pykeops.torch import LazyTensor

    return logits.sumsoftmaxweight(LazyTensor(p.values[..., None, :, :]), dim=p.x.ndim - 1)


def _attention(is_causal: bool, p: Problem) -> Tensor:
    mask = tp.masks.causal() if is_causal else None
    return (tp.lazy(p.x, p.y, "linear") * p.x.shape[-1] ** -0.5).softmax_matmul(p.values, mask=mask)


def _fused_attention(is_causal: bool, p: Problem) -> Tensor:
    # PyTorch takes its fused path only for four dimensions.
    heads = [tensor.reshape(1, -1, *tensor.shape[-2:]) for tensor in (p.x, p.y, p.values)]
    return scaled_dot_product_attention(*heads, is_causal=is_causal).reshape(*p.x.shape[:-1], -1)


def logsumexp_oracle(problem: Problem) -> Judge:
    """An absolute error here is a relative one of the sum."""
    rows = accuracy.sampled_rows(problem.x)
    exact = (-problem.gamma * accuracy.exact_rows(problem, "sqeuclidean")).logsumexp(-1)
    allowed = accuracy.BOUND[problem.x.dtype] * exact.abs().clamp(min=1)
    return lambda found: ((found[rows] - exact).abs() / allowed).max().item()


def _in_float64(reference: Callable[[Problem], Any]) -> Oracle:
    """Judges each part of a result, by norm, against plain PyTorch in float64."""

    def oracle(p: Problem) -> Judge:
        exact = reference(replace(p, x=p.x.double(), y=p.y.double(), values=p.values.double()))
        bound = accuracy.BOUND[p.x.dtype]
        if isinstance(exact, Tensor):
            return lambda found: ((found - exact).norm() / (bound * exact.norm())).item()
        bounds = [bound] + [accuracy.GRADIENT_ALLOWANCE * bound] * (len(exact) - 1)
        return lambda found: max(
            ((part - truth).norm() / (most * truth.norm())).item()
            for part, truth, most in zip(found, exact, bounds, strict=True)
        )

    return oracle


def _both_ways(forward: Forward, p: Problem) -> tuple[Tensor, ...]:
    """The result, and the gradients of its squared norm for every input that it uses."""
    x, y, values = (tensor.detach().requires_grad_() for tensor in (p.x, p.y, p.values))
    result = forward(replace(p, x=x, y=y, values=values))
    gradients = torch.autograd.grad(result, (x, y, values), 2 * result.detach(), allow_unused=True)
    return result.detach(), *(gradient for gradient in gradients if gradient is not None)


def _with_backward(race: Race) -> Race:
    """At half the rows, since peers keep the whole matrix. The first peer is the reference."""
    peers = [replace(peer, run=partial(_both_ways, peer.run)) for peer in race.peers]
    flops = race.flops_per_pair
    return replace(
        race,
        name=f"{race.name} backward",
        size=race.size.resized(lambda rows: rows // 2),
        ours=partial(_both_ways, race.ours),
        peers=peers,
        oracle=_in_float64(peers[0].run),
        flops_per_pair=flops and (lambda p: 3 * flops(p)),
    )


def _attention_race(name: str, is_causal: bool) -> Race:
    return Race(
        name,
        Size(8192, 8192, 64),
        ours=partial(_attention, is_causal),
        peers=[Contestant("torch fused attention", partial(_fused_attention, is_causal))],
        oracle=_in_float64(partial(_fused_attention, is_causal)),
        target=TARGET,
        flops_per_pair=lambda p: (dot_form.flops(p) + 2 * p.values.shape[-1]) / (1 + is_causal),
    )


def _as_many_columns(problem: Problem) -> Problem:
    return with_columns(problem.x.shape[-1])(problem)


LOGSUMEXP = Race(
    "logsumexp D=3",
    Size(16384, 16384, 3),
    ours=lambda p: _logits(p).logsumexp(-1),
    peers=_peers(_logsumexp, lambda logits, p: logits.logsumexp(dim=p.x.ndim - 1)[..., 0]),
    oracle=logsumexp_oracle,
    target=TARGET,
)
SOFTMAX = replace(
    LOGSUMEXP,
    name="softmax product D=3",
    ours=lambda p: _logits(p).softmax_matmul(p.values),
    peers=_peers(_softmax_product, _keops_softmax),
    oracle=_in_float64(partial(_chunked, _softmax_product)),
)
WIDE_LOGSUMEXP = replace(
    LOGSUMEXP, name="logsumexp D=32", size=Size(12288, 12288, 32), flops_per_pair=dot_form.guarded_flops
)
WITH_VALUES = [SOFTMAX, _attention_race("attention", False), _attention_race("attention causal", True)]
ROWS = [
    *(row for race in (LOGSUMEXP, WIDE_LOGSUMEXP) for row in (race, _with_backward(race))),
    *(Prepared(row, _as_many_columns) for race in WITH_VALUES for row in (race, _with_backward(race))),
]
