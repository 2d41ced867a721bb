"""Use from C++. None of it holds any mathematics.

include/, front/   <torchpairwise.h>, which describes a computation and hands it to the dispatcher
replay             the operator that carries such a description out in a Python process
sdk/, runtime/     the generator and the C++ of a library that carries it out without Python
bazel/             a repository rule and a macro for extensions
schemas.txt        the public operators, which C++ callers look up by type
"""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import torch

from . import replay  # noqa: F401 (it registers the operator)

FOLDER = Path(__file__).parent


def get_include() -> str:
    """The folder of `<torchpairwise.h>`, for an extension's `include_dirs`."""
    return str(FOLDER / "include")


def library_path() -> str:
    """The static library behind `<torchpairwise.h>`, for an extension's `extra_link_args`.

    The first call builds it with the compiler in `CXX`, or else `c++`, and keeps it beside PyTorch's own
    extension builds: in `TORCH_EXTENSIONS_DIR` if that is set.
    """
    from torch.utils import cpp_extension

    source = FOLDER / "front" / "call.cpp"
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *["-std=c++20", "-O1", "-fPIC", "-fvisibility=hidden", "-c", str(source)],
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-I{folder}" for folder in (get_include(), *cpp_extension.include_paths())),
    ]
    inputs = [path.read_text("utf-8") for path in (source, FOLDER / "include" / "torchpairwise" / "call.h")]
    digest = hashlib.sha256(repr([torch.__version__, command, inputs]).encode()).hexdigest()[:16]
    cache = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or cpp_extension.get_default_build_root())
    library = cache.absolute() / f"torchpairwise-{digest}" / "libtorchpairwise.a"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        # Built aside and then renamed, so that builds running at once never see half a file.
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            run_tool([*command, "-o", f"{scratch}/call.o"])
            run_tool([*shlex.split(os.environ.get("AR") or "ar"), "rcs", f"{scratch}/a", f"{scratch}/call.o"])
            os.replace(f"{scratch}/a", library)
    return str(library)


def run_tool(command: list[str]) -> None:
    """Run a build tool quietly. If it fails, the error holds what it printed."""
    try:
        subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except FileNotFoundError:
        raise FileNotFoundError(f"this build needs {command[0]}, which is not on PATH; install it") from None
    except subprocess.CalledProcessError as failure:
        raise OSError(f"{shlex.join(command)} failed:\n{failure.output}") from None
