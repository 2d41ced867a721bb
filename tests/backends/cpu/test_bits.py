"""Truth values packed into words."""

import pytest
import torch

import torchpairwise as tp


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.float32], ids=str)
def test_every_feature_is_counted_once(dtype):
    torch.manual_seed(0)
    for d in (63, 64, 65, 128, 200):
        x, y = ((torch.randint(3, (rows, d)) * 64).to(dtype) for rows in (40, 50))
        a, b = x[:, None] != 0, y != 0
        expected = (a ^ b).sum(-1) / (a | b).sum(-1)
        torch.testing.assert_close(tp.jaccard_distances(x, y), expected)
