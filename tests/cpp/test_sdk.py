"""The package for applications without Python, against the Python package's reference back end."""

import itertools
import math
import os
import platform
import shutil
import sys
from pathlib import Path

import pytest
import torch

import torchpairwise as tp
from cpp import operator_calls
from cpp.operator_calls import steps
from torchpairwise import cli

# Parameters of each kind, a row transform with branches, an asymmetric metric, and labels.
METRICS = "rbf,mahalanobis,pearson_chi2,jaccard"
F32, F64 = torch.float32, torch.float64
GENERATOR = torch.Generator().manual_seed(0)


def rand(*shape, dtype=F64):
    return (torch.rand(shape, generator=GENERATOR, dtype=F64) + 0.1).to(dtype).requires_grad_()


def consumers(name, source, rows, columns, dtype):
    matrix = (0,)
    yield f"{name} dense", steps(source, ("to_dense", matrix))
    yield f"{name} transposed", steps(source, ("mT", matrix), ("to_dense", (1,)))
    yield f"{name} vector", steps(source, ("matmul", matrix, rand(columns, dtype=dtype)))
    yield f"{name} columns", steps(source, ("mT", matrix), ("matmul", (1,), rand(rows, 3, dtype=dtype)))
    for consumer, dim in itertools.product(("sum", "logsumexp"), (-1, -2, None)):
        yield f"{name} {consumer} {dim}", steps(source, (consumer, matrix, dim, {"keepdim": dim == -2}))
    for k, dim, largest in ((3, -1, False), (2, -2, True), (0, -1, True)):
        yield f"{name} topk {k}", steps(source, ("topk", matrix, k, dim, largest, True))


def agreeing():
    # One size for each of a program's plans.
    for dtype, features in ((F32, 2), (F32, 3), (F32, 7), (F32, 70), (F32, 2100), (F64, 3), (F64, 20)):
        x, y, gamma = rand(2, 35, features, dtype=dtype), rand(41, features, dtype=dtype), rand()
        options = {"gamma": gamma} if features < 10 else {}
        yield from consumers(f"rbf {dtype} {features}", ("kernel", x, y, "rbf", options), 35, 41, dtype)
        yield f"self {dtype} {features}", ("rbf_kernel", [x], {})
    x, y, scales, factor = rand(12, 4), rand(9, 4), rand(4), rand(4, 4).detach()
    inverse = (factor @ factor.T + torch.eye(4)).requires_grad_()
    yield from consumers("chi2", ("pairwise", x, y, "pearson_chi2"), 12, 9, F64)
    yield from consumers("mahalanobis", ("pairwise", x, y, "mahalanobis", {"VI": inverse}), 12, 9, F64)
    yield "estimated", ("mahalanobis_distances", [rand(2, 3, 30, 4)], {})
    yield "number", ("rbf_kernel", [x, y, 0.3], {})
    yield "batch of gammas", ("rbf_kernel.extended", [x, y], {"gamma_tensor": rand(5)})
    for scale in (scales, rand(3, 1), rand()):
        yield f"scale {scale.shape}", ("rbf_kernel.extended", [x, y], {"length_scale_tensor": scale})
    yield "strided", ("rbf_kernel", [rand(4, 24).detach().T[::2], y], {})
    yield "half", ("rbf_kernel", [x.detach().half()], {})
    yield "integers", ("rbf_kernel", [torch.arange(12).reshape(4, 3)], {})
    yield "empty", ("rbf_kernel", [rand(0, 4), y], {})
    yield "empty sum", steps(("kernel", x, rand(0, 4), "rbf"), ("sum", (0,), -1))
    yield "bits", ("jaccard_distances", [x > 0.5, (y > 0.5).int()], {})
    yield "weighted bits", ("jaccard_distances.extended", [x > 0.5, y > 0.5, scales], {})
    yield "cdist", ("cdist", [x, y, "mahalanobis"], {"VI": inverse})
    yield "pdist", ("pdist", [x, "mahalanobis"], {"VI": inverse})
    yield "paired", steps(("compare", x, rand(12, 4), "rbf", {"mode": "paired"}))
    yield "single", steps(("compare", rand(4), rand(2, 4), "pearson_chi2", {"mode": "single"}))
    twins = torch.cat([x, x, x]).detach()
    for name, samples in (("others", x), ("twins", twins)):
        yield (
            name,
            steps(
                ("kernel", samples, None, "rbf"), ("topk", (0,), 1, -1, True, True, {"exclude_self": True})
            ),
        )

    square, wide, tight = (
        ("kernel", x, None, "rbf", {"gamma": rand()}),
        ("kernel", x, y, "rbf"),
        {"rtol": 1e-12},
    )
    algebra = [
        wide,
        ("mT", (0,)),
        ("matmul", (0,), (1,)),
        ("__mul__", (2,), rand()),
        square,
        ("__sub__", (3,), (4,)),
    ]
    yield "algebra", steps(*algebra, ("add_diagonal", (5,), rand(12)), ("to_dense", (6,)))
    yield "shape", steps(wide, ("shape", (0,)))
    system = [square, ("add_diagonal", (0,), rand())]
    yield "cg", steps(*system, ("linalg.cg", (1,), rand(12), tight))
    extras = {"initial": rand(12).detach(), "preconditioner": torch.diag(rand(12).detach())}
    yield "cg in a batch", steps(*system, ("linalg.cg", (1,), rand(2, 12, 3), tight | extras))
    yield "cg on a tensor", steps(("linalg.cg", inverse, rand(4), tight))
    limited = {"max_iter": 2, "check": False, "differentiable": False}
    yield "cg stopped", steps(*system, ("linalg.cg", (1,), rand(12), limited))
    single = ("kernel", rand(50, 3, dtype=F32), None, "rbf")
    yield "cg float32", steps(single, ("add_diagonal", (0,), 5.0), ("linalg.cg", (1,), rand(50, dtype=F32)))
    yield "lsqr", steps(wide, ("linalg.lsqr", (0,), rand(12, 2), tight | {"damp": 0.3}))
    yield "lsqr undamped", steps(("linalg.lsqr", x.detach(), rand(12).detach(), tight))


def refused():
    x, y = rand(6, 4), rand(5, 4)
    rbf = ("kernel", x, y, "rbf")
    yield "lacks manhattan_distances", ("manhattan_distances", [x], {})
    yield "lacks directed_hausdorff_distances", ("directed_hausdorff_distances", [x[None]], {})
    yield "lacks k_neighbors_mask", ("k_neighbors_mask", [x], {})
    yield "lacks median", steps(rbf, ("median", (0,), -1))
    yield "lacks linalg.eigh", steps(rbf, ("linalg.eigh", (0,)))
    yield "lacks logsumexp of anything but", steps(rbf, ("__mul__", (0,), 2), ("logsumexp", (1,), -1))
    yield "lacks __add__ of a matrix and a scalar", steps(rbf, ("__add__", (0,), 1), ("sum", (1,), -1))
    yield "lacks kernels for meta", ("rbf_kernel", [x.detach().to("meta")], {})
    yield "sum has no option 'mask'", steps(rbf, ("sum", (0,), -1, {"mask": x[:, :1] > 0}))
    yield "has no option 'p'", steps(("compare", x, y, "rbf", {"p": 3}))
    yield "unknown metric 'rfb'", steps(("compare", x, y, "rfb"))
    yield "gamma must be finite and at least 0", ("rbf_kernel", [x, y, -1.0], {})
    yield "gamma or length_scale, not both", ("rbf_kernel.extended", [x, y, 1.0, 1.0], {})
    yield "x1 and x2 must have as many features", ("rbf_kernel", [x, rand(5, 3)], {})
    yield "must match the size", ("rbf_kernel", [rand(2, 5, 3), rand(3, 5, 3)], {})
    yield "estimating VI takes at least 8 samples, got 6", ("mahalanobis_distances", [rand(6, 7)], {})
    yield "VI must end in the sizes [4, 4]", ("mahalanobis_distances", [x, y, rand(4)], {})
    yield "x2 has a negative value", ("pearson_chi2_divergences", [x, -y.detach()], {})
    yield "values must be [5]", steps(rbf, ("matmul", (0,), rand(6)))
    yield "k must be between 0 and", steps(rbf, ("topk", (0,), 6, -1, True, True))
    yield "ITERATION_LIMIT", steps(("kernel", x, None, "rbf"), ("linalg.cg", (0,), rand(6), {"max_iter": 1}))
    yield "needs damp > 0", steps(rbf, ("linalg.lsqr", (0,), rand(6)))


AGREEING, REFUSED = dict(agreeing()), dict(refused())
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="the SDK is for Linux")


def builds(test):
    return pytest.mark.builds(needs_linux(test))


def sdk(installed, name, *options):
    """It is moved after installation."""
    installed.python("-m", "torchpairwise", "sdk", "--prefix", installed.folder / "first", *options)
    return (installed.folder / "first").rename(installed.folder / name)


@pytest.fixture(scope="module")
def prefix(installed):
    instructions = "avx2" if platform.machine() == "x86_64" else "neon"
    return sdk(installed, "sdk", "--metrics", METRICS, "--instruction-sets", instructions)


def answers_of(installed, prefix, calls, **environment):
    request, answer = installed.folder / "request", installed.folder / "answer"
    torch.save(calls, request)
    installed.python(
        operator_calls.__file__, prefix / "lib" / "libtorchpairwise.so", request, answer, **environment
    )
    return torch.load(answer)


@pytest.fixture(scope="module")
def answers(installed, prefix):
    return answers_of(installed, prefix, AGREEING | REFUSED)


def assert_agrees(name, found, call):
    with tp.backend("reference"):
        expected = operator_calls.outcome(*call)
    assert not isinstance(found, str), found
    (results, gradients), (wanted, wanted_gradients) = found, expected
    tolerance = {F64: 1e-9, F32: 3e-5}.get(results[0].dtype, 1e-3)
    # The rounding of the products decides a solver's last residual, and may decide its last iteration.
    is_solved = name.startswith(("cg", "lsqr")) and name != "cg stopped"
    for place, (ours, theirs) in enumerate(zip(results + gradients, wanted + wanted_gradients, strict=True)):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if not (is_solved and len(results) - 4 <= place < len(results) - 2):
            scale = float(theirs.double().nan_to_num(0, 0, 0).norm()) / math.sqrt(max(theirs.numel(), 1))
            torch.testing.assert_close(
                ours, theirs, rtol=tolerance, atol=3 * tolerance * scale, equal_nan=True
            )


@builds
@pytest.mark.parametrize("name", AGREEING)
def test_values_and_gradients_are_those_of_python(name, answers):
    assert_agrees(name, answers[name], AGREEING[name])


@builds
@pytest.mark.parametrize("message", REFUSED)
def test_what_is_wrong_or_lacking_is_named(message, answers):
    assert message in answers[message]


@builds
def test_it_registers_the_same_schemas(answers, prefix):
    listed = (prefix / "share" / "torchpairwise" / "schemas.txt").read_text().splitlines()
    assert sorted(schema for schema in answers["schemas"] if "::_" not in schema) == sorted(listed)


@builds
@pytest.mark.skipif(platform.machine() != "x86_64", reason="AArch64 has one instruction set")
def test_a_processor_without_the_instructions_is_refused(installed, prefix):
    found = answers_of(installed, prefix, {"call": AGREEING["number"]}, ATEN_CPU_CAPABILITY="default")
    assert "lacks kernels for this processor" in found["call"]


@builds
def test_a_default_build_serves_every_processor(installed):
    prefix = sdk(installed, "portable", "--metrics", "linear")
    call = ("linear_kernel", [rand(40, 20, dtype=F32), rand(50, 20, dtype=F32)], {})
    for environment in ({}, {"ATEN_CPU_CAPABILITY": "default"}):
        assert_agrees("", answers_of(installed, prefix, {"": call}, **environment)[""], call)


HIGHER_DERIVATIVES = """
import sys, pytest, torch
from torch.autograd import forward_ad

torch.ops.load_library(sys.argv[1])
x = torch.rand(4, 3, requires_grad=True)
with pytest.raises(NotImplementedError, match="lacks second derivatives"):
    torch.autograd.grad(torch.ops.torchpairwise.rbf_kernel(x).sum(), x, create_graph=True)
with forward_ad.dual_level(), pytest.raises(RuntimeError, match="jvp is not implemented"):
    torch.ops.torchpairwise.rbf_kernel(forward_ad.make_dual(x.detach(), x.detach()))
"""


@builds
def test_other_derivatives_raise(installed, prefix):
    installed.python("-c", HIGHER_DERIVATIVES, prefix / "lib" / "libtorchpairwise.so")


def points(count, features, rate):
    return (torch.arange(count * features, dtype=F64).square() * rate).sin().reshape(count, features)


@builds
def test_application_runs_without_python(installed, prefix, tmp_path):
    search = f"-DCMAKE_PREFIX_PATH={prefix};{torch.utils.cmake_prefix_path}"
    installed.run("cmake", "-S", installed.example("application"), "-B", tmp_path, search)
    installed.run("cmake", "--build", tmp_path)
    libraries = [line.split()[0] for line in installed.run("ldd", tmp_path / "application").splitlines()]
    assert "libtorchpairwise.so" in libraries
    assert not [library for library in libraries if "python" in library]
    printed = installed.run(shutil.which("env"), "-i", f"PATH={os.devnull}", tmp_path / "application")
    found = {name: list(map(float, values)) for name, *values in map(str.split, printed.splitlines())}

    centers, x = points(40, 3, 0.7).requires_grad_(), points(5, 3, 0.3)
    cross, gram = (torch.exp(-0.5 * (a[:, None] - centers).square().sum(-1)) for a in (x, centers))
    predictions = cross @ torch.linalg.solve(gram + 0.1 * torch.eye(40, dtype=F64), points(40, 1, 0.1)[:, 0])
    expected = {"predictions": predictions, "gradient": torch.autograd.grad(predictions.sum(), centers)[0]}
    expected |= {"nearest": cross.topk(3).indices, "dense": cross, "dispatched": cross}
    assert found == {
        name: pytest.approx(values.flatten().tolist(), abs=1e-8) for name, values in expected.items()
    }


@builds
def test_another_minor_version_of_libtorch_is_refused(installed, prefix, tmp_path):
    major, minor = map(int, torch.__version__.split(".")[:2])
    (tmp_path / "TorchConfig.cmake").write_text("add_library(torch INTERFACE IMPORTED)")
    (tmp_path / "TorchConfigVersion.cmake").write_text(f"set(PACKAGE_VERSION {major}.{minor + 1}.0)")
    source = Path(__file__).parents[2] / "examples" / "downstream" / "application"
    with pytest.raises(AssertionError, match=rf"built for LibTorch {major}\.{minor}, but found"):
        installed.run(
            "cmake", "-S", source, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix};{tmp_path}"
        )


@needs_linux
@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--metrics=rfb", "Did you mean 'rbf'"),
        ("--instruction-sets=mmx", "must be one of"),
        ("--jobs=0", "at least 1"),
    ],
)
def test_bad_options_are_refused_before_anything_is_made(option, message, tmp_path, capsys):
    assert cli.main(["sdk", "--prefix", str(tmp_path / "sdk"), option]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
