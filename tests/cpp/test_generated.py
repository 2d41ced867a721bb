"""The checked-in schemas and headers are those of the code."""

import pickle
import runpy
from pathlib import Path

import pytest

import torchpairwise as tp
from torchpairwise.backends.cpu import plan, target
from torchpairwise.catalog import ENTRIES
from torchpairwise.cpp.sdk import kernels, table

GENERATED = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "generate_cpp.py"))["generated"]()


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_file_is_current(path):
    advice = "run `python tools/generate_cpp.py`; a schema that changes or goes breaks its C++ callers"
    assert path.read_text("utf-8").splitlines() == GENERATED[path].splitlines(), advice


def test_every_catalog_entry_has_a_listed_schema():
    listed = (Path(tp.get_include()).parent / "schemas.txt").read_text("utf-8")
    assert all(f"torchpairwise::{info.name}(" in listed for info in tp.list_comparisons())
    assert "::_" not in listed


def test_a_missing_compiler_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.setenv("CXX", str(tmp_path / "absent++"))
    with pytest.raises(FileNotFoundError, match=r"needs .*absent\+\+"):
        tp.library_path()
    assert not list(tmp_path.rglob("*.a"))


def test_the_sdk_can_describe_a_metric_and_the_solvers():
    """It records Python code from several layers. Building it is left to `make test-cpp`."""
    plans = kernels.Kernels()
    facts = table.describe([ENTRIES["pearson_chi2_divergences"]], plans)
    assert pickle.loads(pickle.dumps(facts, protocol=2)).keys() >= {"metrics", "logsumexp", "cg", "lsqr"}
    job = next(iter(plans.jobs))
    assert "@plan_run(" in plan.emit(job.text, job.variant(target.PORTABLE["baseline"])).ir
