"""The hand-written kernels, across their words, panels, lanes and blocks."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Indel, Levenshtein
from torch.testing import assert_close

import torchpairwise as tp
from torchpairwise.backends.cpu import edits, rotations, target, warps

SCORERS = {"levenshtein": Levenshtein, "indel": Indel}
every_edit_distance = pytest.mark.parametrize("metric", SCORERS)


def ragged(count, width, least, generator):
    lengths = torch.randint(least, width + 1, (count,), generator=generator)
    lengths[0] = width
    return lengths


def assert_edit_distances(metric, x, y, x_lengths, y_lengths):
    xs, ys = (
        [row[:n] for row, n in zip(t.tolist(), ns, strict=True)] for t, ns in ((x, x_lengths), (y, y_lengths))
    )
    expected = [[SCORERS[metric].distance(a, b) for b in ys] for a in xs]
    assert tp.compare(x, y, metric, x1_lengths=x_lengths, x2_lengths=y_lengths).tolist() == expected


@every_edit_distance
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    counts=st.tuples(*[st.sampled_from([1, 3, 5, 33, 70])] * 2),
    widths=st.tuples(*[st.sampled_from([0, 1, 15, 16, 17, 32, 33, 64, 65, 150])] * 2),
    alphabet=st.sampled_from([1, 2, 5, 3000]),
)
def test_edit_distances_of_any_size(metric, counts, widths, alphabet):
    generator = torch.Generator().manual_seed(0)
    sides = [torch.randint(alphabet, size, generator=generator) for size in zip(counts, widths, strict=True)]
    lengths = [ragged(*side.shape, 0, generator) for side in sides]
    assert_edit_distances(metric, *sides, *lengths)


@every_edit_distance
def test_long_texts_span_several_tasks(metric):
    generator = torch.Generator().manual_seed(0)
    x, y = (torch.randint(4, size, generator=generator) for size in ((7, 3000), (9, 700)))
    assert_edit_distances(metric, x, y, ragged(7, 3000, 0, generator), ragged(9, 700, 0, generator))


def test_tokens_that_share_a_slot_or_all_but_their_top_bit():
    inverse = pow(edits.GOLDEN_RATIO % 2**64, -1, 2**64)
    # These hash to the last slot, so the search wraps around.
    colliding = [(-n * inverse + 2**63) % 2**64 - 2**63 for n in range(1, 30)]
    alphabet = torch.tensor([*colliding, 0, -(2**63), 2**63 - 1, -1])
    codes = torch.randint(len(alphabet), (40, 20), generator=torch.Generator().manual_seed(0))
    expected = [[Levenshtein.distance(a, b) for b in codes.tolist()] for a in codes.tolist()]
    assert tp.levenshtein_distances(alphabet[codes]).tolist() == expected


def test_condensed_and_streamed_edit_distances_over_several_tiles():
    tokens = torch.randint(3, (1500, 6), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    dense = tp.levenshtein_distances(tokens)
    assert torch.equal(
        tp.condensed_levenshtein_distances(tokens), dense[tuple(torch.triu_indices(1500, 1500, 1))]
    )
    assert torch.equal(tp.lazy(tokens, tokens[:700], "levenshtein").sum(0), dense.sum(0)[:700])


def warped(x, y, lengths, **options):
    x, y = x.clone().requires_grad_(), y.clone().requires_grad_()
    metric = "soft_dtw" if "gamma" in options else "dtw"
    values = tp.compare(x, y, metric, x1_lengths=lengths[0], x2_lengths=lengths[1], **options)
    upstream = torch.linspace(1, 2, values.numel(), dtype=values.dtype).view(values.shape)
    return values.detach(), *torch.autograd.grad(values, (x, y), upstream)


@pytest.mark.parametrize("gamma", [{}, {"gamma": 0.5}], ids=["hard", "soft"])
@pytest.mark.parametrize("window", [None, 0, 1, 4])
@pytest.mark.parametrize(("counts", "features"), [((1, 3), 1), ((9, 11), 1), ((9, 11), 6)])
@pytest.mark.parametrize("cells_per_block", [2**15, 1])
def test_warping_kernels_match_pytorch(gamma, window, counts, features, cells_per_block, monkeypatch):
    monkeypatch.setattr(warps, "CELLS_PER_BLOCK", cells_per_block)
    generator = torch.Generator().manual_seed(0)
    # Whole numbers, so that paths tie.
    x, y = (
        torch.randint(3, (n, t, features), generator=generator).double()
        for n, t in zip(counts, (11, 8), strict=True)
    )
    lengths = [ragged(*side.shape[:2], 1, generator) for side in (x, y)]
    with tp.backend("reference"):
        expected = warped(x, y, lengths, window=window, **gamma)
    assert_close(warped(x, y, lengths, window=window, **gamma), expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_an_infeasible_band_is_infinite_with_no_gradient(backend):
    x, y = torch.ones(1, 5, 1), torch.zeros(1, 2, 1)
    for options in ({}, {"gamma": 1.0}):
        with tp.backend(backend):
            value, *gradients = warped(x, y, (None, None), window=2, **options)
        assert value.item() == math.inf
        assert not any(gradient.any() for gradient in gradients)


def test_the_kernels_run_unless_the_reference_is_chosen(monkeypatch):
    def refuse(*_):
        raise LookupError

    monkeypatch.setattr(edits, "distances", refuse)
    monkeypatch.setattr(warps, "warp", refuse)
    for metric, x in {"indel": torch.ones(2, 3, dtype=torch.int64), "dtw": torch.ones(2, 3, 1)}.items():
        with tp.backend("reference"):
            assert not tp.compare(x, metric=metric).any()
        assert not tp.lazy(x, metric=metric, backend="reference").to_dense().any()
        with pytest.raises(LookupError):
            tp.compare(x, metric=metric)


@pytest.mark.skipif(not target.host().is_x86, reason="the instruction sets are those of x86-64")
def test_threads_and_instruction_sets_change_nothing():
    generator = torch.Generator().manual_seed(0)
    tokens, series = (
        torch.randint(4, (150, 40), generator=generator),
        torch.randn(30, 40, 1, generator=generator),
    )
    expected, threads = (tp.levenshtein_distances(tokens), tp.dtw_distances(series)), torch.get_num_threads()
    with tp.backend("native:baseline"):
        assert_close((tp.levenshtein_distances(tokens), tp.dtw_distances(series)), expected)
    torch.set_num_threads(3 if threads == 1 else 1)
    try:
        assert_close((tp.levenshtein_distances(tokens), tp.dtw_distances(series)), expected, rtol=0, atol=0)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("side", [1, 2, 7, 20])
def test_rotations_match_lapack_at_any_scale_and_rank(side):
    matrices = torch.randn(11, side, side, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    matrices[0], matrices[1], matrices[2] = 0, torch.eye(side), matrices[2, :1]
    scales = torch.logspace(-200, 200, 11, dtype=torch.float64)[:, None]
    values, rows = rotations.left_singular(matrices * scales[..., None], True, target.host())
    assert_close(
        (values / scales).sort(descending=True).values, torch.linalg.svdvals(matrices), rtol=0, atol=1e-13
    )
    rebuilt = rows.mT * (values / scales).square()[:, None] @ rows
    assert_close(rebuilt[3:], (matrices @ matrices.mT)[3:], rtol=0, atol=1e-12)
    alone, _ = rotations.left_singular(matrices[5] * scales[5], True, target.host())
    assert torch.equal(alone, values[5])


@pytest.mark.parametrize("width", [5, 20, 43])
def test_the_blur_kernel_matches_a_convolution_to_second_order(width):
    x, y = torch.rand(2, 2, 1, 6, width, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def derivatives():
        def total(x):
            return tp.ssim_scores(x, y, data_range=1, window_size=5).sum()

        def slope(x):
            return torch.func.jvp(total, (x,), (y,))[1]

        return total(x), torch.func.jvp(torch.func.grad(total), (x,), (y,)), torch.func.jvp(slope, (x,), (y,))

    with tp.backend("reference"):
        expected = derivatives()
    assert_close(derivatives(), expected, rtol=1e-10, atol=1e-12)
