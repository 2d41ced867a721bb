"""Extensions built by setuptools. Each check is a program that a fresh process runs, beside the extension."""

import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.builds

PREAMBLE = """
import pytest, torch

torch.manual_seed(0)
x, y, v = (torch.randn(*shape, dtype=torch.float64, requires_grad=True) for shape in ((9, 3), (9, 3), (9,)))


def gaussian(a, b, gamma=0.5):
    return torch.exp(-gamma * (a[:, None] - b).square().sum(-1))


def assert_same(found, expected, inputs=(x, y, v), name=""):
    options = {"msg": lambda message: f"{name}: {message}"}
    torch.testing.assert_close(found, expected, **options)
    assert found.requires_grad == expected.requires_grad, name
    if expected.requires_grad:
        mixture = torch.randn_like(expected)
        settings = {"retain_graph": True, "materialize_grads": True}
        gradients = [torch.autograd.grad(result, inputs, mixture, **settings) for result in (found, expected)]
        torch.testing.assert_close(*gradients, **options)

"""

DISPATCHER = """
import smoothing
with pytest.raises(RuntimeError, match="torchpairwise::rbf_kernel"):
    torch.ops.smoothing.kernel(x, y, 0.5)
import torchpairwise as tp

expected = gaussian(x, y) @ v / gaussian(x, y).sum(-1)
assert_same(torch.ops.smoothing.smooth(x, y, v, 0.5), expected)
assert_same(torch.ops.smoothing.smooth_in_threads(x, y, v, 0.5, 3), expected)
with pytest.raises(ValueError, match="gamma must be"):
    torch.ops.smoothing.smooth_in_threads(x, y, v, -1.0, 3)

library = torch.library.Library("torchpairwise", "IMPL")
library.impl("rbf_kernel", lambda a, b=None, gamma=None: 7 * gaussian(a, b, gamma), "AutogradCPU")
assert_same(torch.ops.smoothing.kernel(x, y, 0.5), 7 * gaussian(x, y))
assert_same(tp.rbf_kernel(x, y, 0.5), 7 * gaussian(x, y))
"""

NATIVE = """
import ridge
with pytest.raises(RuntimeError, match="import torchpairwise"):
    torch.ops.ridge.predict(x, y, v, 0.5)
import torchpairwise as tp

found = torch.ops.ridge.predict(x, y, torch.ops.ridge.fit(y, v, 0.5, 0.1), 0.5)
assert_same(found, gaussian(x, y) @ torch.linalg.solve(gaussian(y, y) + 0.1 * torch.eye(9), v))
with pytest.raises(ValueError, match="values must be"):
    torch.ops.ridge.predict(x, y, v[1:], 0.5)

# Nothing as large as the matrix is saved for backward.
saved, many = [], torch.randn(300, 3, dtype=torch.float64, requires_grad=True)
with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.numel()) or t, lambda t: t):
    torch.ops.ridge.predict(many, many, many[:, 0], 0.5)
assert 0 < max(saved) <= many.numel()
"""

SURFACE = """
import torchpairwise as tp
from torchpairwise import linalg as la, masks
from torch.utils import cpp_extension

flags = {"extra_cflags": ["-std=c++20", "-Wall", "-Werror"], "extra_ldflags": [tp.library_path()]}
flags["extra_include_paths"] = [tp.get_include()]
cpp_extension.load("surface", ["surface.cpp"], is_python_module=False, **flags)
v, w, gamma = (t.double().requires_grad_() for t in (torch.rand(9), torch.rand(3), torch.tensor(0.4)))
labels = torch.arange(9) % 3
with tp.backend("reference"):
    K, S, D = tp.lazy(x, y, "rbf", gamma=gamma), tp.lazy(x, None, "rbf", gamma=gamma), tp.lazy(x, y)
    A = S + 0.5 * tp.eye_like(S)
    results = torch.ops.surface.results(x, y, v, w, labels, gamma)
    assert len(results) > 120
    for python, found in results.items():
        assert_same(found, eval(python), (x, y, v, w, gamma), python)
with pytest.raises(ValueError, match="at most 4096 operations deep"):
    torch.ops.surface.endless(x)
"""


@pytest.mark.parametrize(
    ("name", "checks"), [("dispatcher", DISPATCHER), ("native", NATIVE)], ids=["dispatcher", "native"]
)
def test_example(name, checks, installed):
    folder = installed.example(name)
    installed.python("setup.py", "build_ext", "--inplace", cwd=folder)
    installed.python("-c", PREAMBLE + checks, cwd=folder)


def test_each_part_of_the_header_is_its_python_namesake(installed, tmp_path):
    shutil.copy(Path(__file__).with_name("surface.cpp"), tmp_path)
    installed.python("-c", PREAMBLE + SURFACE, cwd=tmp_path)
