"""Links the installed files into a Bazel repository, and prints those that change with an upgrade."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import torch

from .. import FOLDER


def _cuda_toolkit() -> Path | None:
    if home := os.environ.get("CUDA_HOME"):
        return Path(home)
    if not shutil.which("nvcc"):
        return None
    # The nvcc on PATH is often a script, far from its toolkit.
    steps = subprocess.run(["nvcc", "--dryrun", "-c", "any.cu"], capture_output=True, text=True).stderr
    folder = re.search("_HERE_=(.*)", steps)
    return Path(folder[1]).parent if folder else None


def main() -> None:
    pytorch, toolkit = Path(torch.__file__).parent, _cuda_toolkit()
    links = {
        "BUILD.bazel": FOLDER / "bazel" / "targets.bazel",
        "defs.bzl": FOLDER / "bazel" / "defs.bzl",
        "front": FOLDER / "front",
        "include": FOLDER / "include",
        "python": Path(sysconfig.get_path("include")),
        "torch/include": pytorch / "include",
        "torch/lib": pytorch / "lib",
    }
    if toolkit:
        libraries = toolkit / "lib64" if (toolkit / "lib64").exists() else toolkit / "lib"
        links |= {"cuda/include": toolkit / "include", "cuda/lib": libraries}
    for name, target in links.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).symlink_to(target)
    nvcc = json.dumps(str(toolkit / "bin" / "nvcc") if toolkit else "", ensure_ascii=False)
    Path("installed.bzl").write_text(
        f"CXX11_ABI = {int(torch.compiled_with_cxx11_abi())}\nNVCC = {nvcc}\n", "utf-8"
    )
    print(pytorch / "version.py", __file__, sep="\n")


if __name__ == "__main__":
    main()
