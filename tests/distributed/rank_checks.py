"""What each rank runs: `rank_checks.py RANK SIZE FOLDER`. Every rank computes the dense references."""

import datetime
import json
import os
import sys
import time
import traceback
import weakref
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

import torchpairwise as tp

TIMEOUT_SECONDS = 60
# By the number of ranks. Some shards are empty, and some smaller than k.
HEIGHTS = {2: [16, 7], 3: [9, 0, 14]}
WIDTHS = {2: [2, 17], 3: [0, 16, 3]}


def mine(whole, sizes, dim=0):
    return whole.split(sizes[dist.get_world_size()], dim)[dist.get_rank()]


def drawn(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def squares(x, y):
    return (x[:, None] - y).square().sum(-1)


def summed(share):
    total = share.detach().clone()
    dist.all_reduce(total)
    return total


def compare(found, expected, sizes, inputs, orders=1):
    """Shards are cut from whole tensors, so the ranks' gradients for those must add up to the reference's."""
    assert_close(found, expected if sizes is None else mine(expected, sizes))
    weights = torch.randn_like(expected)
    losses = (found * (weights if sizes is None else mine(weights, sizes))).sum(), (expected * weights).sum()
    for order in range(orders):
        ours, theirs = (
            torch.autograd.grad(loss, inputs, None, True, order + 1 < orders, materialize_grads=True)
            for loss in losses
        )
        assert_close([summed(share) for share in ours], list(theirs), rtol=1e-6, atol=1e-7)
        probe = torch.randn_like(inputs[0])
        losses = (ours[0] * probe).sum(), (theirs[0] * probe).sum()


def rbf_pair():
    x, y, gamma = drawn(23, 2), drawn(19, 2), torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    sharded = tp.distributed.lazy(mine(x, HEIGHTS), mine(y, WIDTHS), "rbf", gamma=gamma)
    return sharded, (-gamma * squares(x, y)).exp(), [x, y, gamma]


def check_products():
    sharded, dense, inputs = rbf_pair()
    assert sharded.shape == (23, 19)
    v, u = drawn(19), drawn(23, 2)
    compare(sharded @ mine(v, WIDTHS), dense @ v, HEIGHTS, [*inputs, v], orders=2)
    compare(sharded.mT @ mine(u, HEIGHTS), dense.T @ u, WIDTHS, [*inputs, u])


def check_sums():
    sharded, dense, inputs = rbf_pair()
    compare(sharded.sum(-1), dense.sum(-1), HEIGHTS, inputs)
    compare(sharded.sum(), dense.sum(), None, inputs)
    assert_close(sharded.mean(-2), mine(dense.mean(0), WIDTHS))
    assert_close((sharded > 0.5).sum(), (dense > 0.5).sum())
    with pytest.raises(RuntimeError, match="same way on every rank"):
        (sharded.sum() * (1 + dist.get_rank())).backward()


def check_exponentials():
    x, y, bias, v = drawn(23, 2), drawn(19, 2), drawn(19), drawn(19, 2)
    distances = tp.distributed.lazy(mine(x, HEIGHTS), mine(y, WIDTHS), "sqeuclidean")
    # Far past the range of exp.
    sharded, dense = (-3 * distances).add_columns(mine(bias + 900, WIDTHS)), bias + 900 - 3 * squares(x, y)
    compare(sharded.logsumexp(-1), dense.logsumexp(-1), HEIGHTS, [x, y, bias])
    compare(sharded.logsumexp(), dense.logsumexp((0, 1)), None, [x, y, bias])
    compare(sharded.softmax_matmul(mine(v, WIDTHS)), dense.softmax(-1) @ v, HEIGHTS, [x, v])


def check_topk():
    sharded, dense, inputs = rbf_pair()
    found, expected = sharded.topk(5), dense.topk(5)
    assert torch.equal(found.indices, mine(expected.indices, HEIGHTS))
    compare(found.values, expected.values, HEIGHTS, inputs)
    assert torch.equal(sharded.topk(4, -2).indices, mine(dense.topk(4, 0).indices, WIDTHS, 1))


def check_ties_and_self():
    x = torch.randint(2, (23, 2)).float()
    sharded = tp.distributed.lazy(mine(x, HEIGHTS), metric="sqeuclidean")
    values, indices = squares(x, x).fill_diagonal_(torch.inf).sort(stable=True)
    indices[:, -1] = -1
    for k in (3, 6, 23):
        found = sharded.topk(k, largest=False, exclude_self=True)
        assert_close(tuple(found), (mine(values[:, :k], HEIGHTS), mine(indices[:, :k], HEIGHTS)))
    assert_close(sharded.mean(exclude_self=True), torch.pdist(x).square().mean())


def check_packed_bits():
    bits = torch.rand(23, 40) < 0.5
    sharded = tp.distributed.lazy(tp.pack_bits(mine(bits, HEIGHTS)), metric="hamming")
    assert_close(sharded.sum(-1), mine(squares(bits.float(), bits.float()).sum(-1) / 40, HEIGHTS))


def check_lengths_travel_with_their_samples():
    tokens, lengths = torch.randint(3, (23, 6)), torch.randint(7, (23,))
    shard = mine(tokens, HEIGHTS)
    sharded = tp.distributed.lazy(shard, metric="levenshtein", x1_lengths=mine(lengths, HEIGHTS))
    expected = tp.compare(tokens, metric="levenshtein", x1_lengths=lengths).sum(-1)
    assert_close(sharded.sum(-1), mine(expected, HEIGHTS))
    with pytest.raises(ValueError, match="share a first axis"):
        tp.distributed.lazy(shard, metric="levenshtein", x1_lengths=lengths)


def check_closed_over_parameters():
    x, y, logarithm = drawn(23, 2), drawn(19, 2), drawn(2)
    scales = logarithm.exp()
    dense = ((x[:, None] - y) * scales).square().sum(-1)
    for metric in (
        lambda a, b: ((a - b) * scales).square().sum(),
        lambda a, b: ((a - b) * scales).square().cumsum(0)[-1],
    ):
        sharded = tp.distributed.lazy(mine(x, HEIGHTS), mine(y, WIDTHS), metric)
        compare(sharded.sum(-1), dense.sum(-1), HEIGHTS, [y, logarithm])


def check_cg():
    x, b = drawn(23, 2), drawn(23)
    gamma, noise = (torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in (0.3, 0.5))
    kernel = tp.distributed.lazy(mine(x, HEIGHTS), metric="rbf", gamma=gamma)
    result = tp.linalg.cg(kernel + noise * tp.eye_like(kernel), mine(b, HEIGHTS), rtol=1e-11)
    expected = torch.linalg.solve((-gamma * squares(x, x)).exp() + noise * torch.eye(23), b)
    compare(result.solution, expected, HEIGHTS, [x, b, gamma, noise])
    with pytest.raises(TypeError, match="only cg"):
        tp.linalg.solve(kernel, mine(b, HEIGHTS))
    solution = tp.linalg.cg(kernel + tp.eye_like(kernel), mine(b, HEIGHTS)).solution
    overflowed = torch.full_like(solution, torch.inf if dist.get_rank() == 0 else 1.0)
    assert mine(torch.autograd.grad(solution, b, overflowed)[0], HEIGHTS).isnan().all()


def check_bad_input_fails_everywhere():
    is_last, x = dist.get_rank() == dist.get_world_size() - 1, torch.rand(4, 2)
    with pytest.raises(ValueError, match="differs from rank"):
        tp.distributed.lazy(torch.rand(4, 2 + is_last))
    with pytest.raises(ValueError, match="V is required"):
        tp.distributed.lazy(x, metric="seuclidean")
    with pytest.raises(ValueError, match="batch axes"):
        tp.distributed.lazy(x[None])
    sharded = tp.distributed.lazy(x, metric="sqeuclidean")
    with pytest.raises((ValueError, RuntimeError), match=r"must be \[4\]" if is_last else "raised an error"):
        sharded @ torch.ones(4 + is_last)
    with pytest.raises((ValueError, RuntimeError), match=r"at least 0|negative|raised an error"):
        tp.distributed.lazy(x, -x if is_last else x + 1, "additive_chi2").sum(-1)
    for call in (
        lambda: sharded.add_rows(torch.ones(4 + is_last)).sum(),
        lambda: (sharded + tp.diag_embed(torch.ones(4 + is_last))).sum(),
        lambda: tp.linalg.cg(sharded, torch.ones(4 + is_last)),
        lambda: tp.linalg.cg(sharded, torch.ones(4), initial=torch.ones(4 + is_last)),
    ):
        with pytest.raises((ValueError, RuntimeError), match=r"4\]" if is_last else "raised an error"):
            call()
    for columns, max_iter in ((1 + is_last, 5), (1, 5 + is_last)):
        with pytest.raises(ValueError, match="differs from rank"):
            tp.linalg.cg(sharded, torch.ones(4, columns), max_iter=max_iter)
    assert sharded.sum() > 0, "the ranks are still in step"


def check_subgroup():
    members = [0, dist.get_world_size() - 1]
    group, x = dist.new_group(members), torch.rand(2, 4, 2)
    if dist.get_rank() in members:
        shard = x[members.index(dist.get_rank())]
        sums = tp.distributed.lazy(shard, metric="sqeuclidean", group=group).sum(-1)
        assert_close(sums, squares(shard, x.flatten(0, 1)).sum(-1))


def check_two_travelling_blocks():
    """Counts the blocks whose memory is still in use whenever another is expected."""
    blocks, alive, exchange = [], [], dist.batch_isend_irecv

    def watched(transfers):
        blocks.append([weakref.ref(t.tensor.untyped_storage()) for t in transfers if t.op is dist.irecv])
        alive.append(sum(any(storage() is not None for storage in block) for block in blocks))
        return exchange(transfers)

    x, y, v = drawn(5, 2), drawn(6, 2), drawn(6)
    with mock.patch.object(dist, "batch_isend_irecv", watched):
        product = tp.distributed.lazy(x, y, "rbf", gamma=torch.tensor(0.3).double().requires_grad_()) @ v
        product.sum().backward()
    # One pass forwards and two backwards.
    assert alive == [1, 2][: dist.get_world_size() - 1] * 3


def check_killed_rank():
    """The last rank dies in the middle of a pass. This ends the group."""
    sharded = tp.distributed.lazy(torch.rand(4, 2), metric="sqeuclidean")
    if dist.get_rank() == dist.get_world_size() - 1:
        mock.patch.object(dist, "batch_isend_irecv", lambda _: os.kill(os.getpid(), 9)).start()
    start = time.monotonic()
    with pytest.raises(RuntimeError):
        sharded.sum(-1)
    assert time.monotonic() - start < TIMEOUT_SECONDS


CHECKS = {
    name.removeprefix("check_"): check for name, check in globals().items() if name.startswith("check_")
}

if __name__ == "__main__":
    rank, size, folder = int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
    timeout = datetime.timedelta(seconds=TIMEOUT_SECONDS)
    dist.init_process_group("gloo", (folder / "store").as_uri(), timeout, size, rank)
    outcomes = {}
    for name, check in CHECKS.items():
        torch.manual_seed(0)
        try:
            check()
            outcomes[name] = "passed"
        except BaseException:
            # The ranks may now be out of step.
            outcomes[name] = traceback.format_exc()
            break
        finally:
            (folder / f"{rank}.json").write_text(json.dumps(outcomes))
