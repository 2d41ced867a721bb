import runpy
from pathlib import Path

import pytest

from torchpairwise.linalg import automatic

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path, monkeypatch):
    # A small size should take the path that the full size does.
    monkeypatch.setattr(automatic, "LARGEST_FACTORIZED", 2000)

    def run(name, size):
        figures = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"](size, tmp_path / "plot.png")
        assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
        return figures

    return run


def test_kernel_ridge(run):
    figures = run("kernel_ridge", 2500)
    assert figures["prediction error"] < 0.1 and 1 < figures["iterations"] < 10


def test_gaussian_process(run):
    figures = run("gaussian_process", 200)
    assert 2 * figures["length 1"] < figures["length 2"] < figures["length 3"] / 2
    assert figures["noise"] == pytest.approx(0.2, rel=0.2)
    assert figures["relative difference from the exact parameters"] < 0.1
    assert figures["difference from the exact mean"] < 1e-3
    assert figures["difference from the exact variance"] < 1e-3 and figures["least variance"] >= 0


def test_kernel_pca(run):
    assert run("kernel_pca", 400)["share of new points on the right side"] == 1


def test_sinkhorn_flow(run):
    figures = run("sinkhorn_flow", 150)
    assert 0 <= figures["last divergence"] < 1e-3 * figures["first divergence"]
