import numpy as np
import pytest
import torch
from scipy.spatial import distance as sp
from torch.testing import assert_close

import torchpairwise as tp
from catalog_cases import MAIN_CASES


def bools(*shape, seed=0):
    return np.random.default_rng(seed).random(shape) < 0.4


@pytest.mark.parametrize("length", [1, 7, 8, 9, 63, 64, 65, 200, 1031])
def test_any_bit_length(length):
    x, y = bools(9, length), bools(21, length, seed=1)
    packed = tp.pack_bits(x)
    assert np.array_equal(packed.data, np.packbits(x, axis=-1))
    assert np.array_equal(packed.unpack(), x)
    expected = torch.from_numpy(sp.cdist(x, y, "hamming")).float()
    assert_close(tp.hamming_distances(packed, tp.pack_bits(y)), expected)
    assert_close(tp.hamming_distances(x, y), expected)


@pytest.mark.parametrize("case", [case for case in MAIN_CASES if case.entry.takes_bits], ids=str)
def test_packed_samples_in_every_mode(case):
    x, y = torch.from_numpy(bools(2, 5, 77))
    a, b = tp.pack_bits(x), tp.pack_bits(y)
    across = case.expected(*((x.double(), y.double()) if case.data == "real" else (x, y)), {}).float()
    with tp.backend("reference"):
        for first, second in ((a, b), (a, y), (x.float(), b)):
            assert_close(getattr(tp, case.name)(first, second), across)
        assert_close(tp.compare(a, b, case.name, mode="paired"), across.diagonal())
        assert_close(tp.single_comparison(a[1], b[3], case.name), across[1, 3])
        assert_close(
            tp.compare(a, None, case.name, mode="condensed"), tp.compare(x, None, case.name, mode="condensed")
        )
        assert_close(tp.lazy(a, b, case.name).sum(-1), across.sum(-1))


def test_weights_apply_to_packed_samples():
    x, w = bools(4, 11), np.arange(1.0, 12)
    assert_close(tp.pdist(tp.pack_bits(x), "dice", w=w), torch.from_numpy(sp.pdist(x, "dice", w=w)))


def test_searching_a_read_only_memory_map(tmp_path):
    x = bools(50, 203)
    np.save(tmp_path / "bits.npy", np.packbits(x, axis=-1))
    mapped = np.load(tmp_path / "bits.npy", mmap_mode="r")
    library = tp.PackedBits(mapped, 203)
    assert library.data.data_ptr() == mapped.ctypes.data
    found = tp.knn(library[[7, 3]], library, 4, "tanimoto")
    assert np.array_equal(found.indices, sp.cdist(x[[7, 3]], x, "jaccard").argsort(-1, kind="stable")[:, :4])


def test_indexing_selects_samples_only():
    x = torch.from_numpy(bools(2, 5, 20))
    packed = tp.pack_bits(x)
    assert (packed.shape, len(packed)) == (x.shape, 2)
    assert torch.equal(packed[1, 1:4].unpack(), x[1, 1:4])
    assert torch.equal(packed[..., 2].unpack(), x[:, 2])
    with pytest.raises(IndexError):
        packed[0, 0, 0]


BYTES = torch.tensor([[255, 128]], dtype=torch.uint8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tp.PackedBits(BYTES.flip(1), 9), ValueError, "bits set after the first n_bits=9"),
        (lambda: tp.PackedBits(BYTES, 17), ValueError, r"must be \[..., 3\]"),
        (lambda: tp.PackedBits(BYTES.int(), 16), TypeError, "must be uint8"),
        (lambda: tp.dice_distances(tp.PackedBits(BYTES, 9), tp.PackedBits(BYTES, 10)), ValueError, "as many"),
        (lambda: tp.euclidean_distances(tp.PackedBits(BYTES, 9)), TypeError, "unpack"),
        (lambda: tp.dice_distances(BYTES, w=torch.ones(2)), TypeError, "x1 must be bool when w"),
    ],
)
def test_bad_bits_raise(call, error, message):
    with pytest.raises(error, match=message):
        call()
