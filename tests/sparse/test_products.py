import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import torchpairwise as tp

pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CS. tensor support|invariant checks)")


@pytest.fixture(params=["native", "reference"])
def backend(request):
    torch.manual_seed(0)
    with tp.backend(request.param):
        yield


def scattered(*shape, share=0.3):
    return torch.randn(shape, dtype=torch.float64) * (torch.rand(shape) < share)


def uncoalesced(dense):
    """Each entry twice, in no order."""
    coo = dense.to_sparse()
    order = torch.randperm(2 * coo._nnz())
    indices, values = coo.indices().repeat(1, 2), torch.cat([coo.values() / 4, coo.values() * 0.75])
    return torch.sparse_coo_tensor(indices[:, order], values[order], dense.shape)


FORMS = {
    "coo": torch.Tensor.to_sparse,
    "uncoalesced": uncoalesced,
    "list": lambda dense: [member.to_sparse_csr() for member in dense],
    "csc list": lambda dense: [member.to_sparse_csc() for member in dense],
    "scipy": lambda dense: [
        kind(member.numpy())
        for kind, member in zip(
            (scipy.sparse.csr_array, scipy.sparse.lil_matrix, scipy.sparse.csc_matrix), dense, strict=True
        )
    ],
    "prepared": lambda dense: tp.sparse.stack(dense.to_sparse()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_on_either_side_or_both(form, backend):
    a, b = scattered(3, 6, 5), scattered(3, 5, 6)
    a[1] = 0
    sparse = FORMS[form]
    assert_close(tp.sparse.bmm(sparse(a), b), a @ b)
    assert_close(tp.sparse.bmm(a, sparse(b)), a @ b)
    both = tp.sparse.bmm(sparse(a), sparse(b))
    assert isinstance(both, tp.sparse.SparseBatch) if form == "prepared" else both.is_coalesced()
    assert_close(both.to_dense(), a @ b)


def test_batched_csr_and_its_gradient(backend):
    a = torch.randn(2, 3, 4, 4, dtype=torch.float64).tril()
    b, sparse = scattered(2, 3, 4, 6, share=1), a.to_sparse_csr().requires_grad_()
    product = tp.sparse.bmm(sparse, b)
    assert_close(product, a @ b)
    product.sum().backward()
    assert sparse.grad.layout == torch.sparse_csr
    assert_close(sparse.grad.to_dense(), b.sum(-1)[..., None, :].expand_as(a).tril())


BATCHES = [
    ((), ()),
    ((), (3,)),
    ((3,), ()),
    ((1,), (3,)),
    ((2, 1), (3,)),
    ((2, 3), (2, 1)),
    ((0,), ()),
    ((), (0,)),
]


@pytest.mark.parametrize("batches", BATCHES, ids=str)
@pytest.mark.parametrize("is_sparse", [(True, False), (False, True), (True, True)], ids=str)
def test_values_and_gradients_broadcast(batches, is_sparse, backend):
    dense = [scattered(*batches[0], 6, 5).requires_grad_(), scattered(*batches[1], 5, 6).requires_grad_()]
    ours = [
        (uncoalesced(x.detach()) if sparse else x.detach()).requires_grad_()
        for x, sparse in zip(dense, is_sparse, strict=True)
    ]
    expected, found = dense[0] @ dense[1], tp.sparse.bmm(*ours).to_dense()
    assert_close(found, expected)
    incoming = torch.randn_like(expected)
    expected.backward(incoming)
    found.backward(incoming)
    for x, reference in zip(ours, dense, strict=True):
        assert x.grad.layout == x.layout
        assert_close(x.grad.to_dense(), reference.grad * (reference != 0) if x.is_sparse else reference.grad)


@pytest.mark.parametrize(
    "batches", [((2,), (2,), (2,)), ((), (2,), ()), ((2,), (), ()), ((3, 1), (2,), (3, 2))], ids=str
)
def test_sampled_product(batches, backend):
    pattern = scattered(*batches[0], 4, 5)
    a, b = (
        scattered(*shape, share=1).requires_grad_() for shape in ((*batches[1], 4, 6), (*batches[2], 6, 5))
    )
    found, expected = tp.sparse.sampled_bmm(pattern.to_sparse(), a, b), (a @ b) * (pattern != 0)
    assert_close(found.to_dense(), expected)
    gradients = [torch.autograd.grad(x.square().sum(), (a, b)) for x in (found.values(), expected)]
    assert_close(*gradients)


@pytest.mark.parametrize("width", [0, 1, 3, 29, 300])
def test_sampled_product_of_any_width(width):
    pattern, a, b = scattered(5, 7), torch.randn(5, width), torch.randn(width, 7)
    assert_close(
        tp.sparse.sampled_bmm(pattern.to_sparse(), a, b).values(), (a @ b)[pattern != 0], atol=1e-4, rtol=1e-5
    )


def test_second_derivatives_and_forward_mode():
    torch.manual_seed(0)
    batch = tp.sparse.stack(scattered(2, 3, 3, share=0.5).to_sparse())

    def attention(values, x):
        scores = tp.sparse.sampled_bmm(batch, x, x.mT)
        return tp.sparse.bmm(batch.with_values(values * scores.values), x)

    def squared(values):
        return tp.sparse.bmm(batch.with_values(values), batch.with_values(values.sin())).values

    inputs = batch.values.clone().requires_grad_(), scattered(2, 3, 6, share=1).requires_grad_()
    assert torch.autograd.gradcheck(attention, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(attention, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(squared, inputs[:1], fast_mode=True)


def test_jacobians_through_torch_func():
    a, b = scattered(4, 5), scattered(5, 6, share=1)
    batch = tp.sparse.stack(a.to_sparse())
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        assert_close(jacobian(lambda b: tp.sparse.bmm(batch, b))(b), jacobian(lambda b: a @ b)(b))


def test_a_batch_first_used_for_inference_can_still_train():
    batch, dense = tp.sparse.stack(torch.eye(3).to_sparse()), torch.ones(1, 3)
    with torch.inference_mode():
        tp.sparse.bmm(dense, batch)
    values = torch.ones(3, requires_grad=True)
    tp.sparse.bmm(dense, batch.with_values(values)).sum().backward()
    assert values.grad.tolist() == [1, 1, 1]


def test_compiled_functions_step_around_sparse_calls():
    a, b = scattered(6, 6), scattered(6, 6, share=1)
    batch = tp.sparse.stack(a.to_sparse())
    compiled = torch.compile(lambda b: tp.knn(tp.sparse.bmm(batch, 2 * b), batch).distances, backend="eager")
    assert_close(compiled(b), torch.cdist(2 * a @ b, a).amin(1, keepdim=True))


def test_unsigned_counts_with_repeats():
    counts = scipy.sparse.coo_matrix((np.array([40000, 40000, 7], np.uint16), ([0, 0, 1], [1, 1, 0])))
    assert tp.sparse.bmm(counts, torch.ones(2, 1)).tolist() == [[80000], [7]]


@pytest.mark.parametrize("sparse_input", [False, True])
@pytest.mark.parametrize("sparse_b", [False, True])
def test_baddbmm(sparse_input, sparse_b):
    added, a, b = scattered(6, 6), scattered(2, 6, 5), scattered(2, 5, 6)
    factors = a.to_sparse(), b.to_sparse() if sparse_b else b
    form = torch.Tensor.to_sparse if sparse_input else torch.Tensor.clone
    found = tp.sparse.baddbmm(form(added), *factors, beta=0.5, alpha=-2)
    assert found.is_sparse == (sparse_input and sparse_b)
    assert_close(found.to_dense(), torch.baddbmm(added, a, b, beta=0.5, alpha=-2))
    assert_close(tp.sparse.baddbmm(form(added * torch.nan), *factors, beta=0).to_dense(), a @ b)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 70), st.integers(0, 300), st.sampled_from([0, 1, 3, 13, 64, 141]), st.floats(0, 1))
def test_any_size_and_fill(height, inner, width, share):
    torch.manual_seed(0)
    a, b = scattered(2, height, inner, share=share).float(), torch.randn(2, inner, width)
    assert_close(tp.sparse.bmm(a.to_sparse(), b), (a.double() @ b.double()).float(), atol=1e-4, rtol=1e-5)


def test_gradient_of_a_large_identity_is_never_dense():
    for size in (4000, 1_000_000):
        identity = torch.sparse_coo_tensor(
            torch.arange(size).expand(2, -1), torch.ones(size), requires_grad=True
        )
        tp.sparse.bmm(identity, torch.ones(size, 2)).sum().backward()
        assert identity.grad.is_sparse
        assert identity.grad._values().equal(torch.full((size,), 2.0))


def test_uneven_batch(backend):
    members = [torch.zeros(2, 2), torch.tensor([[0.0, 3], [4, 0]]), torch.zeros(2, 2)]
    found = tp.sparse.bmm([member.to_sparse_csr() for member in members], torch.tensor([[1.0], [10]]))
    assert found.squeeze(-1).tolist() == [[0, 0], [30, 4], [0, 0]]


def test_long_rows_stay_accurate():
    row = torch.full((1, 500_000), 0.1)
    assert_close(
        tp.sparse.bmm(row.to_sparse(), torch.ones(500_000, 1)), torch.tensor([[5e4]]), rtol=1e-5, atol=0
    )


def test_same_bits_at_any_thread_count():
    a, b, threads = (
        scattered(4, 300, 300).float().to_sparse(),
        torch.randn(4, 300, 64),
        torch.get_num_threads(),
    )
    try:
        results = [torch.set_num_threads(count) or tp.sparse.bmm(a, b) for count in (1, 3)]
    finally:
        torch.set_num_threads(threads)
    assert results[0].equal(results[1])


@pytest.mark.parametrize(("dtype", "result"), [(torch.bfloat16,) * 2, (torch.bool, torch.float32)], ids=str)
def test_other_dtypes_add_up_in_float32(dtype, result):
    ones = torch.ones(1, 1024, dtype=dtype)
    assert_close(tp.sparse.bmm(ones.to_sparse(), ones.T), torch.tensor([[1024]], dtype=result))


def _coo(*indices, **options):
    return torch.sparse_coo_tensor(
        torch.tensor(indices)[:, None], [1.0], (2, 2, 2), check_invariants=False, **options
    )


def _csr(starts, columns):
    return torch.sparse_csr_tensor(starts, columns, [1.0, 1.0], (2, 2), check_invariants=False)


@pytest.mark.parametrize(
    "bad",
    [
        lambda: _coo(2, 0, 0),
        lambda: _coo(0, -1, 0),
        lambda: _coo(0, 0, 2, is_coalesced=True),
        lambda: _coo(0, 2, 0, requires_grad=True),
        lambda: _csr([0, 1, 2], [0, 2**40]),
        lambda: _csr([0, 3, 2], [0, 1]),
        lambda: _csr([0, 1, 9], [0, 1]),
        lambda: _csr([-1, 1, 2], [0, 1]),
        lambda: _csr([0, 2], [0, 1]),
        lambda: scipy.sparse.csr_matrix((np.ones(2), [0, 7], [0, 1, 2]), shape=(2, 2)),
    ],
)
def test_bad_indices_raise(bad):
    dense = torch.ones(2, 2)
    for call in (
        lambda: tp.sparse.bmm(bad(), dense),
        lambda: tp.sparse.bmm(dense, bad()),
        lambda: tp.sparse.sampled_bmm(bad(), dense, dense),
    ):
        with pytest.raises(ValueError, match=r"has the index|has compressed indices"):
            call()


def test_a_prepared_batch_owns_its_indices():
    matrix = torch.eye(2).to_sparse_csr()
    batch = tp.sparse.stack(matrix)
    matrix.col_indices().fill_(10**9)
    assert tp.sparse.bmm(batch, torch.eye(2)).equal(torch.eye(2))


def test_bad_arguments_are_named():
    eye = torch.eye(2).to_sparse()
    for error, message, call in [
        (TypeError, "both are dense", lambda: tp.sparse.bmm(torch.eye(2), torch.eye(2))),
        (ValueError, r"got \[2, 2\] and \[3, 3\]", lambda: tp.sparse.bmm(eye, torch.eye(3))),
        (ValueError, "do not broadcast", lambda: tp.sparse.bmm([eye, eye], torch.ones(3, 2, 2))),
        (ValueError, "one shape", lambda: tp.sparse.stack([eye, torch.eye(3).to_sparse()])),
        (ValueError, "empty list", lambda: tp.sparse.stack([])),
        (TypeError, r"matrices\[1\] must be a sparse", lambda: tp.sparse.stack([eye, torch.eye(2)])),
        (TypeError, "dense dimensions", lambda: tp.sparse.stack(torch.ones(2, 2, 2).to_sparse(2))),
        (TypeError, "real", lambda: tp.sparse.stack((torch.eye(2) * 1j).to_sparse())),
        (ValueError, "input must broadcast", lambda: tp.sparse.baddbmm(torch.ones(3), eye, torch.eye(2))),
        (ValueError, "pattern must be", lambda: tp.sparse.sampled_bmm(eye, torch.eye(3), torch.eye(3))),
        (ValueError, "one for each", lambda: tp.sparse.stack(eye).with_values(torch.ones(1))),
    ]:
        with pytest.raises(error, match=message):
            call()
