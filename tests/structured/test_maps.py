"""Residuals and image maps against the same reductions of the dense tensor."""

import pytest
import torch
from skimage.metrics import structural_similarity
from torch.testing import assert_close

import torchpairwise as tp

REDUCTIONS = "sum mean min max prod all any var std".split()


@pytest.fixture(autouse=True)
def uncompiled():
    with tp.backend("reference"):
        yield


def reduced(dense, name, dims, keepdim=False):
    flat = dense.movedim(dims, tuple(range(-len(dims), 0))).flatten(-len(dims))
    result = getattr(flat, {"min": "amin", "max": "amax"}.get(name, name))(-1)
    shape = [1 if axis in dims else size for axis, size in enumerate(dense.shape, -dense.ndim)]
    return result.reshape(shape) if keepdim else result


def assert_reduces_alike(found, expected, inputs):
    found = found if torch.is_tensor(found) else found.to_dense()
    assert_close(found, expected)
    if expected.requires_grad:
        assert_close(
            *(torch.autograd.grad(r.sin().sum(), inputs, retain_graph=True) for r in (found, expected))
        )


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("dims", [(-1,), (-2,), (-3, -1), (-3, -2), (-3, -2, -1)], ids=str)
def test_residuals(name, dims):
    x, y = torch.randn(2, 3, 5, dtype=torch.float64), torch.randn(4, 5, dtype=torch.float64)
    y[1, 2] = x[0, 1, 2]
    inputs = x.requires_grad_(), y.requires_grad_()
    residuals = tp.residual_operator(x, y, chunk_size=2, feature_chunk_size=3)
    found = getattr(residuals, name)(dims)
    assert isinstance(found, tp.LazyPairwise if dims == (-1,) else torch.Tensor)
    assert_reduces_alike(found, reduced(x[:, :, None] - y, name, dims), inputs)


def test_default_axes_transforms_and_compiled_folds():
    x = torch.randn(4, 6)
    with tp.backend("native"):
        assert_close(tp.residual_operator(x, transform="abs").sum().to_dense(), torch.cdist(x, x, 1))
    squares, dense = tp.residual_operator(x, transform="square"), (x[:, None] - x).square()
    assert (squares.shape, squares.event_shape) == ((4, 4, 6), (6,))
    assert_close(squares.reduce("var", None, correction=0), dense.var(correction=0))
    assert_close(squares.std(correction=2).to_dense(), dense.std(-1, correction=2))
    assert_close(squares.max(keepdim=True).mean(1, keepdim=True), dense.amax(-1, True).mean(1, True))
    assert_close(squares.any(keepdim=True).sum(0), dense.any(-1, True).sum(0))


@pytest.mark.parametrize("dim", [-3, -2, -1])
@pytest.mark.parametrize("largest", [True, False])
def test_topk_breaks_ties_towards_the_lower_index(dim, largest):
    x, y = torch.randint(3, (5, 7)).float(), torch.randint(3, (6, 7)).float()
    found = tp.residual_operator(x, y, chunk_size=2, feature_chunk_size=3).topk(3, dim, largest)
    expected = (x[:, None] - y).sort(dim=dim, descending=largest, stable=True)
    assert_close(tuple(found), tuple(part.narrow(dim, 0, 3) for part in expected))


@pytest.mark.parametrize("name", ["sum", "max", "var"])
@pytest.mark.parametrize("dims", [(-3, -2, -1), (-3,), (-5, -2), (-5, -4, -3, -2, -1)], ids=str)
@pytest.mark.parametrize("comparison", ["squared_error", "ssim"])
def test_image_maps_reduce(name, dims, comparison):
    inputs = [torch.rand(count, 2, 5, 6, dtype=torch.float64, requires_grad=True) for count in (3, 2)]
    options = {"comparison": comparison, "data_range": 1, "window_size": 3}
    found = getattr(tp.image_map_operator(*inputs, chunk_size=2, **options), name)(dims)
    lazy = {(-3, -2, -1): tp.LazyPairwise, (-3,): tp.ImageMapOperator}
    assert isinstance(found, lazy.get(dims, torch.Tensor))
    assert_reduces_alike(found, reduced(tp.image_maps(*inputs, **options), name, dims), inputs)


def test_image_maps_in_every_mode():
    x, y = torch.rand(2, 3, 2, 14, 15, dtype=torch.float64)
    gaps = y - x[:, None]
    for comparison, expected in {
        "residual": gaps,
        "absolute_error": gaps.abs(),
        "squared_error": gaps**2,
    }.items():
        assert_close(tp.image_maps(x, y, comparison=comparison), expected)
    options = {"comparison": "ssim", "data_range": 1}
    maps, others = tp.image_maps(x, y, **options), {"gaussian_weights": True, "use_sample_covariance": False}
    _, full = structural_similarity(
        x[0].numpy(), y[2].numpy(), data_range=1, channel_axis=0, full=True, **others
    )
    assert_close(maps[0, 2], torch.from_numpy(full[:, 5:-5, 5:-5]))
    assert_close(tp.image_maps(x, y, mode="paired", **options), maps[range(3), range(3)])
    assert_close(tp.image_maps(x[0], y[2], mode="single", **options), maps[0, 2])
    assert_close(
        tp.image_maps(x, mode="condensed", **options), tp.image_maps(x, **options)[[0, 0, 1], [1, 2, 2]]
    )


def test_no_samples():
    residuals = tp.residual_operator(torch.ones(0, 2), torch.ones(3, 2))
    assert residuals.sum(0).tolist() == [[0, 0]] * 3
    assert residuals.mean(0).isnan().all()
    with pytest.raises(ValueError, match="at least one entry"):
        residuals.min(0)


def test_wrong_calls():
    images = torch.ones(2, 2, 1, 4, 4)
    with pytest.raises(ValueError, match="among the last 5"):
        tp.image_map_operator(images).sum(0)
    with pytest.raises(TypeError, match="data_range is required"):
        tp.image_maps(images, comparison="ssim")
    with pytest.raises(ValueError, match="symmetric"):
        tp.image_maps(images, comparison="residual", mode="condensed")
    with pytest.raises(MemoryError):
        tp.residual_operator(torch.ones(1, 1).expand(10**7, 4)).to_dense()
