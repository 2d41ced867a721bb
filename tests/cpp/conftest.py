"""Builds happen outside the checkout, against a wheel that is installed in a folder of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


class Installation:
    def __init__(self, folder):
        self.folder, self.site = folder, folder / "site"
        self.environment = os.environ | {
            "PYTHONPATH": str(self.site),
            "TORCH_EXTENSIONS_DIR": str(folder / "cache"),
        }

    def run(self, *command, cwd=None, **environment):
        finished = subprocess.run(
            list(map(str, command)),
            cwd=cwd or self.folder,
            env=self.environment | environment,
            capture_output=True,
            text=True,
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    def python(self, *arguments, **options):
        return self.run(sys.executable, *arguments, **options)

    def example(self, name):
        return Path(shutil.copytree(CHECKOUT / "examples" / "downstream" / name, self.folder / name))


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("downstream"))
    source = installation.folder / "source"
    shutil.copytree(
        CHECKOUT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    installation.python("-m", "pip", "wheel", *offline, source)
    (wheel,) = installation.folder.glob("*.whl")
    installation.python("-m", "pip", "install", *offline, "--target", installation.site, wheel)
    shutil.rmtree(source)
    found = installation.python("-c", "import torchpairwise; print(torchpairwise.get_include())")
    assert Path(found.strip()).is_relative_to(installation.site)
    return installation
