"""Causal attention with a distance penalty, forward and backward, checked against PyTorch's attention.

The penalty is linear in how far apart two tokens are, with a slope for each head. PyTorch needs it as an N×N
tensor, so it gets one head at a time; here it is one more term of the same kernel.
"""

import argparse
import sys
import time

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

import torchpairwise as tp

HEADS = 4
FEATURES = 64
TOLERANCE = 1e-4


def attention(queries: Tensor, keys: Tensor, values: Tensor, slopes: Tensor) -> Tensor:
    scores = tp.lazy(queries, keys, "linear") * FEATURES**-0.5
    gaps = scores.row_index() - scores.column_index()
    logits = scores - gaps.weight_rows(slopes[:, None].expand(-1, queries.shape[-2]))
    return logits.softmax_matmul(values, mask=tp.masks.causal())


def pytorch_attention(queries: Tensor, keys: Tensor, values: Tensor, slopes: Tensor) -> Tensor:
    places = torch.arange(queries.shape[-2], dtype=queries.dtype)
    gaps = places[:, None] - places
    heads = [
        scaled_dot_product_attention(
            *(part[None, None] for part in head), (-slope * gaps).where(gaps >= 0, -torch.inf)
        )
        for *head, slope in zip(queries, keys, values, slopes, strict=True)
    ]
    return torch.cat(heads)[:, 0]


def main(tokens: int) -> bool:
    torch.manual_seed(0)
    inputs = [torch.randn(HEADS, tokens, FEATURES, requires_grad=True) for _ in range(3)]
    slopes, upstream = 0.25 ** torch.arange(1.0, HEADS + 1), torch.randn(HEADS, tokens, FEATURES)
    results = []
    for name, function in (("torchpairwise", attention), ("PyTorch", pytorch_attention)):
        start = time.perf_counter()
        output = function(*inputs, slopes)
        results.append([output.detach(), *torch.autograd.grad(output, inputs, upstream)])
        print(
            f"{name}: {HEADS} heads of {tokens:,} tokens, both ways, in {time.perf_counter() - start:.1f} s."
        )

    error = max(float((ours - theirs).norm() / theirs.norm()) for ours, theirs in zip(*results, strict=True))
    agrees = error <= TOLERANCE
    print(f"PyTorch {'agrees' if agrees else 'DISAGREES'}: outputs and gradients differ by {error:.0e}.")
    return agrees


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=int, nargs="?", default=8192, help="how many tokens")
    sys.exit(not main(parser.parse_args().size))
