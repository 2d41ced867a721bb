"""An installed copy works away from the checkout, on a machine with no compiler.

Only the package itself is installed: torch and llvmlite come from the running environment.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
PIP = (sys.executable, "-m", "pip")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")
USER_PROGRAM = """
import json, torch, torchpairwise as tp

with tp.backend("native"):
    distances = tp.euclidean_distances(torch.zeros(1, 2), torch.tensor([[3.0, 4.0], [5.0, 12.0]]))
print(json.dumps({"module": tp.__file__, "distances": distances[0].tolist()}))
"""


def run(*command, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree's package, so that building leaves nothing in the checkout."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    shutil.copytree(
        CHECKOUT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
    )
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, source)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def git_url(source):
    # Under a git hook, GIT_DIR and its kin would aim these commands at the real repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment["GIT_CONFIG_GLOBAL"] = os.devnull
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (("init",), ("add", "."), ("commit", "--message", "Snapshot")):
        run("git", *identity, *arguments, cwd=source, env=environment)
    return f"git+{source.as_uri()}"


def test_wheel_is_pure_python_and_complete(wheel):
    package = CHECKOUT / "src" / "torchpairwise"
    expected = {path.relative_to(package.parent).as_posix() for path in package.rglob("*.py")}
    with zipfile.ZipFile(wheel) as archive:
        assert expected | {"torchpairwise/py.typed"} <= set(archive.namelist())
    assert wheel.name.startswith("torchpairwise_jit-")
    assert wheel.name.endswith("-py3-none-any.whl")


@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_installed_copy_computes_a_distance_without_a_compiler(origin, request, tmp_path):
    site, empty = tmp_path / "site", tmp_path / "empty"
    empty.mkdir()
    run(*PIP, "install", *OFFLINE, "--target", site, request.getfixturevalue(origin))

    environment = {name: value for name, value in os.environ.items() if name not in ("CC", "CXX")}
    environment.update(PATH=str(empty), PYTHONPATH=str(site))
    report = json.loads(run(sys.executable, "-c", USER_PROGRAM, cwd=empty, env=environment))

    assert Path(report["module"]).is_relative_to(site)
    assert report["distances"] == pytest.approx([5.0, 13.0], rel=1e-6)
