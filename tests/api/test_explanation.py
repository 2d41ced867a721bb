import linecache
import re

import pytest
import torch

import torchpairwise as tp
from torchpairwise import cli

X = torch.rand(6, 3, generator=torch.Generator().manual_seed(0))


def source_at(report, label, lines=1):
    path, line = re.search(rf"{label} +(\S+):(\d+)", report).groups()
    return "".join(linecache.getlines(path)[int(line) - 1 :][:lines])


@pytest.mark.parametrize(
    "thing", ["rbf", tp.rbf_kernel, "torchpairwise::rbf_kernel", torch.ops.torchpairwise.rbf_kernel.default]
)
def test_a_metric_shows_its_formula_source_schema_and_back_end(thing):
    report = tp.explain(thing)
    assert "def rbf(" in source_at(report, "defined at", 8)
    assert "torchpairwise::rbf_kernel(Tensor x1, Tensor? x2=None, float? gamma=None) -> Tensor" in report
    assert "sum(square(t0[i, :] - t1[j, :]))" in report
    assert re.search("back end +cpu, since LLVM", report)
    assert "define " not in report


def test_every_catalog_entry_is_explained():
    for info in tp.list_comparisons():
        assert f"torchpairwise::{info.name}(" in tp.explain(info.name)


def test_samples_options_and_the_chosen_back_end_count():
    report = tp.explain("minkowski", X.double(), p=1, code=True)
    assert "sum(abs(" in report
    assert "x double>" in report
    assert "@plan_run" in report
    with tp.backend("reference"):
        assert "reference, since it was asked for" in tp.explain("rbf")
    assert "reference, since kernels are compiled only" in tp.explain("rbf", device="mps")


def test_a_function_that_cannot_be_traced_says_why():
    def median(x, y):
        return (x - y).sort().values[1]

    for thing in (median, tp.make_pairwise(median)):
        report = tp.explain(thing, X)
        assert "in tiles, since it uses 'sort'" in report
        assert "def median" in source_at(report, "defined at")
    assert "entry[i, j] = sum(log1p(abs(" in tp.explain(lambda x, y: (x - y).abs().log1p().sum())


def test_a_lazy_matrix_shows_its_fused_formula_and_a_product_its_parts():
    fused = tp.lazy(X, metric="manhattan") * 0.25 + 3
    assert "((sum(abs(t0[i, :] - t1[j, :])) * 0.25) + 3)" in tp.explain(fused)
    assert tp.explain(fused @ tp.as_lazy(X)).count("entry[i, j] =") == 2


@pytest.mark.parametrize(
    "thing", [torch.nn.NLLLoss, torch.nn.NLLLoss(), torch.nn.functional.nll_loss, "torch._C._nn.nll_loss"]
)
def test_a_loss_is_followed_to_its_native_functions(thing):
    report = tp.explain(thing)
    assert "aten::nll_loss_forward(Tensor self, Tensor target" in report
    assert "CPU: at::native::nll_loss_forward_out_cpu" in report
    assert "at::native::nll_loss_forward_out_cuda" in report
    assert source_at(report, "declared at").startswith("- func: nll_loss")


@pytest.mark.parametrize(
    ("thing", "expected"),
    [
        ("aten::cdist", "at::native::_cdist_forward"),
        ("aten::add.Tensor", "at::native::ufunc::add"),
        (torch.nn.Conv2d, "aten::conv2d("),
        (torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.GELU()), "at::native::gelu_out_cpu"),
        (torch.Tensor.__matmul__, "aten::matmul("),
        (torch.nn.functional.max_pool2d, "aten::max_pool2d("),
    ],
)
def test_other_kinds_of_thing(thing, expected):
    assert expected in tp.explain(thing)


def test_inputs_show_the_operators_that_really_run():
    assert "aten::_euclidean_dist(" in tp.explain(torch.cdist, X, X, compute_mode="use_mm_for_euclid_dist")


def test_explaining_draws_no_random_numbers():
    state = torch.get_rng_state()
    tp.explain("rbf"), tp.explain(torch.nn.Dropout)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("thing", "error", "message"),
    [
        ("rfb", ValueError, "Did you mean"),
        ("aten::cdis", ValueError, "nothing there is called 'cdis'"),
        ("os.system", ValueError, "must begin with torch"),
        (3, TypeError, "got int"),
    ],
)
def test_unknown_things_are_refused(thing, error, message):
    with pytest.raises(error, match=message):
        tp.explain(thing)


def test_command(capsys):
    assert cli.main(["explain", "manhattan", "--code"]) == 0
    assert "@plan_run" in capsys.readouterr().out
    assert cli.main(["explain", "rbf", "--device", "abacus"]) == 1
    assert "device must name" in capsys.readouterr().err


def test_the_gpu_back_end_shows_triton_code():
    pytest.importorskip("triton")
    with tp.backend("native:triton"):
        assert "tl.store(" in tp.explain("manhattan", code=True)
