import itertools
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import torch.distributed as dist
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import entropy

from local_ranks import run_ranks
from torchpairwise.backends import progress
from torchpairwise.cli import job, main

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.random((23, 5)), RANDOM.random((31, 5))
# Duplicates: a tie goes to the lower index, and a sample must not be mistaken for its twin.
X[[4, 20]] = X[11]


@pytest.fixture(autouse=True)
def files(command):
    np.save("x.npy", X)
    np.save("y.npy", Y)


@pytest.fixture(params=["whole", "in blocks"])
def blocks(request, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(job, "BAND_BYTES", 7 * X[0].nbytes)
        monkeypatch.setattr(job, "BLOCK_BYTES", 5 * X[0].nbytes)


def others(matrix):
    return np.where(np.eye(len(matrix), dtype=bool), np.inf, matrix)


def assert_nearest(path, matrix, k, sign=1):
    found, expected = np.load(path), np.argsort(sign * matrix, kind="stable")[:, :k]
    assert_array_equal(found["indices"], expected)
    assert_allclose(found["distances"], np.take_along_axis(matrix, expected, 1), atol=1e-12)


def assert_pairs(path, matrix, within):
    found = np.load(path)
    assert 0 < within.sum() < within.size
    assert sorted(zip(found["rows"], found["columns"], strict=True)) == list(
        zip(*within.nonzero(), strict=True)
    )
    assert_allclose(found["distances"], matrix[found["rows"], found["columns"]], atol=1e-12)


@pytest.mark.parametrize("k", [3, 22])
def test_knn(command, blocks, k):
    command(f"knn x.npy -k {k} -o out.npz")
    assert_nearest("out.npz", others(cdist(X, X)), k)
    command(f"knn x.npy y.npy -k {k} --metric linear -o out.npy")
    assert_nearest("out.npy", X @ Y.T, k, -1)


def test_pairs(command, blocks):
    command("pairs x.npy -r 0.7 -o out.npz")
    assert_pairs("out.npz", cdist(X, X), np.triu(cdist(X, X) <= 0.7, 1))
    command("pairs x.npy y.npy -r 0.7 -o out.npy")
    assert_pairs("out.npy", cdist(X, Y), cdist(X, Y) <= 0.7)
    command("pairs x.npy y.npy -r 0 -o out.npz")
    assert np.load("out.npz")["distances"].shape == (0,)


def test_pairs_of_an_asymmetric_metric_come_in_both_orders(command, blocks):
    command("pairs x.npy -r 0.2 --metric kl -o out.npz")
    divergences = entropy(X[:, None], X, axis=-1)
    assert_pairs("out.npz", divergences, others(divergences) <= 0.2)


def test_matrix_estimates_variances_from_the_whole_file(command, blocks):
    command("matrix x.npy --metric seuclidean -o out.npy")
    assert_allclose(np.load("out.npy"), cdist(X, X, "seuclidean", V=X.var(0, ddof=1)))


def test_metric_options(command):
    np.save("w.npy", np.arange(5.0))
    for weights in ("w.npy", "[0,1,2,3,4]"):
        command(f"matrix x.npy y.npy --metric minkowski --option p=3 --option w={weights} -o out.npz")
        assert_allclose(np.load("out.npz")["distances"], cdist(X, Y, "minkowski", p=3, w=np.arange(5)))


@pytest.mark.parametrize(
    ("values", "dtype", "result"),
    [
        ([2**40, 2**40 + 1], "i8", "f8"),
        ([-60000, 60000], "f2", "f4"),
        ([10, 250], "u1", "f4"),
        ([1, 3], ">f4", "f4"),
    ],
)
def test_no_dtype_loses_the_distance(command, values, dtype, result):
    np.save("x.npy", np.array(values, dtype)[:, None])
    command("matrix x.npy -o out.npy")
    assert (np.load("out.npy")[0, 1], np.load("out.npy").dtype) == (values[1] - values[0], result)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("knn x.npy -k 23", "between 1 and the number of candidates, 22"),
        ("knn x.npy -k 0", "between 1 and"),
        ("knn x.npy --metric euclidian", "Did you mean 'euclidean'"),
        ("knn x.npy --option gamma=1", "no option 'gamma'"),
        ("knn x.npy --device abacus", "--device must be"),
        ("knn x.npy --id name", "--id names a column"),
        ("pairs x.npy -r nan", "--radius must be a number"),
    ],
)
def test_bad_options(command, line, message):
    assert message in command(line, fails=True)


def test_a_bar_only_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(job, "BAND_BYTES", 7 * X[0].nbytes)
    monkeypatch.setattr(progress, "DELAY_SECONDS", -1)
    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        assert main(["knn", "x.npy", "-o", "out.npz"]) == 0
        assert ("100%" in capsys.readouterr().err) == is_terminal


RUN_EACH = """
import os, sys
from torchpairwise.cli import main
for os.environ["MASTER_PORT"], line in zip(sys.argv[1::2], sys.argv[2::2]):
    assert main(line.split()) == 0
"""


def loopback_store():
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    return dist.TCPStore(
        "127.0.0.1", port, None, True, wait_for_workers=False, master_listen_fd=listener.detach()
    )


def test_under_torchrun():
    """With the environment and the store that torchrun provides, but listening on loopback alone."""
    lines = [
        "knn x.npy -k 13 -o knn.npz",
        "pairs x.npy -r 0.7 -o pairs.npz",
        "matrix x.npy y.npy -o matrix.npy",
    ]
    stores = [loopback_store() for _ in lines]
    arguments = ["-c", RUN_EACH, *itertools.chain(*zip([store.port for store in stores], lines, strict=True))]
    environment = {
        "TORCHELASTIC_RUN_ID": "test",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "MASTER_ADDR": "127.0.0.1",
        "WORLD_SIZE": "2",
    }
    assert run_ranks(2, lambda _: arguments, lambda rank: environment | {"RANK": str(rank)}) == [0, 0]
    assert_nearest("knn.npz", others(cdist(X, X)), 13)
    assert_pairs("pairs.npz", cdist(X, X), np.triu(cdist(X, X) <= 0.7, 1))
    assert_allclose(np.load("matrix.npy"), cdist(X, Y))
    assert len(list(Path().iterdir())) == 5
