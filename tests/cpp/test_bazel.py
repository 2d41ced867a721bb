"""The example workspace, built offline: Debian's copies and empty modules stand in for Bazel's downloads."""

import shutil
import sys
from pathlib import Path

import pytest

DEBIAN = {
    "rules_cc": Path("/usr/share/bazel/rules/cc"),
    "bazel_skylib": Path("/usr/share/bazel/tools/skylib"),
}
# What Bazel 7 itself asks for, though no C++ build uses it.
UNUSED = {
    "rules_python": {
        "python/BUILD": "",
        "python/defs.bzl": "".join(
            f"py_{kind} = native.py_{kind}\n" for kind in ("binary", "library", "test")
        ),
    },
    "rules_java": {},
    "rules_license": {},
    "rules_proto": {},
    "buildozer": {},
    "protobuf": {},
    "zlib": {},
    "apple_support": {},
}
CHECK = """
import torch, neighbors, torchpairwise

x = torch.randn(30, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
found, expected = torch.ops.neighbors.spacing(x, 4), torch.cdist(x, x).sort().values[:, 1:5].mean(-1)
torch.testing.assert_close(found, expected)
torch.testing.assert_close(*(torch.autograd.grad(result.square().sum(), x) for result in (found, expected)))
"""

pytestmark = [
    pytest.mark.builds,
    pytest.mark.skipif(
        not (shutil.which("bazel") and all(path.exists() for path in DEBIAN.values())),
        reason="needs bazel 7, and Debian's bazel-rules-cc and bazel-skylib",
    ),
]


def stand_ins(folder, install_base):
    for name, files in UNUSED.items():
        for path, text in {"WORKSPACE": "", "MODULE.bazel": f'module(name = "{name}")\n', **files}.items():
            (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / path).write_text(text)
    for name, source in DEBIAN.items():
        shutil.copytree(source, folder / name, ignore_dangling_symlinks=True)
        skylib = 'bazel_dep(name = "bazel_skylib")\n' * (name == "rules_cc")
        (folder / name / "MODULE.bazel").write_text(f'module(name = "{name}")\n{skylib}')
    # Bazel carries its own copy of this one.
    shutil.copytree(install_base / "platforms", folder / "platforms")
    (folder / "platforms" / "MODULE.bazel").write_text(
        'module(name = "platforms")\n'
        'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")\n'
    )
    return {
        "WORKSPACE": [
            "--enable_bzlmod=false",
            *(f"--override_repository={name}={folder / name}" for name in (*DEBIAN, "rules_python")),
        ],
        "MODULE.bazel": [
            "--lockfile_mode=off",
            f"--registry={folder.as_uri()}",
            *(f"--override_module={name}={folder / name}" for name in (*DEBIAN, *UNUSED, "platforms")),
        ],
    }


@pytest.fixture(scope="module")
def build(installed):
    workspace = installed.example("bazel")
    (workspace / "torchpairwise.bzl").write_text(installed.python("-m", "torchpairwise", "bazel"))
    bazel = ("bazel", "--output_base", installed.folder / "bazel-output", "--max_idle_secs=120")
    install_base = installed.run(*bazel, "info", "--enable_bzlmod=false", "install_base", cwd=workspace)
    flags = stand_ins(installed.folder / "stand-ins", Path(install_base.strip()))

    def built(setup, target):
        installed.run(*bazel, "build", *flags[setup], target, cwd=workspace, PYTHON_BIN_PATH=sys.executable)
        return workspace / "bazel-bin"

    yield built
    installed.run(*bazel, "shutdown", cwd=workspace)


@pytest.mark.parametrize("setup", ["MODULE.bazel", "WORKSPACE"])
def test_extension_imports_and_is_right(setup, build, installed):
    installed.python("-c", CHECK, cwd=build(setup, "//:neighbors"))


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_cuda_sources_are_compiled_and_linked(build, installed):
    folder = build("WORKSPACE", "//:scaling")
    assert b".nv_fatbin" in (folder / "scaling.so").read_bytes()
    check = "import torch, scaling; assert 'CUDA:' in torch._C._dispatch_dump('scaling::scaled')"
    installed.python("-c", check, cwd=folder)
