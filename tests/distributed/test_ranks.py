"""One launch for each number of ranks runs all of `rank_checks.py`."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import torchpairwise as tp
from local_ranks import run_ranks

SCRIPT = Path(__file__).with_name("rank_checks.py")


@pytest.fixture(scope="module", params=[2, 3])
def outcomes(request, tmp_path_factory):
    size, folder = request.param, tmp_path_factory.mktemp("ranks")
    run_ranks(size, lambda rank: [SCRIPT, rank, size, folder])
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(size)]


@pytest.mark.parametrize("name", runpy.run_path(str(SCRIPT))["CHECKS"])
def test_on_every_rank(outcomes, name):
    reports = [rank.get(name, "did not run") for rank in outcomes]
    if name == "killed_rank":
        assert reports.pop() == "did not run"
    assert set(reports) == {"passed"}, "\n".join(reports)


def test_needs_a_process_group():
    with pytest.raises(RuntimeError, match="torchrun"):
        tp.distributed.lazy(torch.rand(3, 2))


def test_optional_packages_load_on_first_use():
    program = """
import sys, torchpairwise as tp
optional = {f"torchpairwise.{name}" for name in ("cli", "distributed", "interop")}
optional |= {"sklearn", "pyarrow", "llvmlite", "triton"}
assert not optional & set(sys.modules), optional & set(sys.modules)
tp.distributed.lazy, tp.interop.sklearn.NeighborsTransformer
"""
    subprocess.run([sys.executable, "-c", program], check=True)
