"""Compiles the kernels of typical calls for a named GPU, with none present, and prints what each one needs.

    python tests/gpu_compiling.py 80 [part of a call's name ...]

The calls take the usual road on CPU tensors, up to the launch. No kernel runs, so their results are junk.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

import torchpairwise as tp
from torchpairwise import backends
from torchpairwise.backends.gpu import launch
from torchpairwise.backends.gpu.source import Kernel


def samples(features, dtype=torch.float32, rows=1024):
    return torch.rand(rows, features).to(dtype), torch.rand(2048, features).to(dtype)


def backward(function, x, y):
    function(x.requires_grad_(), y).sum().backward()


def every_function(x, y):
    t = (x - y).abs().sum().fmod(0.7)
    return (
        t.tanh().sin() + t.log1p().cos() + t.expm1().atan() + t.sigmoid().round() + t**0.3 + t.floor().sign()
    )


CALLS = {
    "dense euclidean": lambda: tp.compare(*samples(128), "euclidean"),
    "dense cosine, symmetric, bfloat16": lambda: tp.compare(samples(768, torch.bfloat16)[0], None, "cosine"),
    "dense manhattan and its gradient": lambda: backward(
        lambda x, y: tp.compare(x, y, "manhattan"), *samples(64)
    ),
    "condensed chebyshev": lambda: tp.compare(samples(20)[0], None, "chebyshev", mode="condensed"),
    "packed bits": lambda: tp.compare(*map(tp.pack_bits, samples(1024, torch.bool)), "jaccard"),
    "product, D=3": lambda: tp.lazy(*samples(3), "rbf") @ torch.rand(2048),
    "product, 64 columns": lambda: tp.lazy(*samples(32), "rbf") @ torch.rand(2048, 64),
    "product, float64": lambda: tp.lazy(*samples(32, torch.float64), "rbf") @ torch.rand(2048).double(),
    "logsumexp": lambda: tp.lazy(*samples(3), "sqeuclidean").logsumexp(-1),
    "attention": lambda: tp.lazy(*samples(64), "linear").softmax_matmul(torch.rand(2048, 64)),
    "rbf gradient": lambda: backward(lambda x, y: tp.lazy(x, y, "rbf").sum(-1), *samples(64)),
    "one column of truth values": lambda: tp.compare(*samples(9, torch.bool, rows=1)[::-1], "hamming"),
    "batches of small problems": lambda: tp.compare(*(x.view(64, -1, 8) for x in samples(8)), "canberra"),
    "nearest and their gradient": lambda: backward(lambda x, y: tp.knn(x, y, k=10)[0], *samples(32)),
    "nearest of one query": lambda: tp.knn(*samples(128, rows=1), k=10),
    "radius": lambda: tp.radius_graph(*samples(3), radius=0.1),
    "paired, every function": lambda: tp.compare(*samples(8, rows=2048), every_function, mode="paired"),
}


def describe(compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        usage = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    return {
        "kernel": compiled.name,
        "registers": registers,
        "threads": 32 * compiled.metadata.num_warps,
        "stack": stack,  # spills go there
        "shared": compiled.metadata.shared,
        "mma": "mma" in compiled.asm["ptx"],
        "atomics": bool(re.search(r"\b(atom|red)\.", compiled.asm["ptx"])),
    }


def compile_calls(architecture, patterns, report=describe):
    target = GPUTarget("cuda", architecture, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target
        )
    )
    found = {}

    def compile_only(kernel, call, programs):
        found[name].append(
            report(kernel.function.warmup(*kernel.arguments(call), grid=(programs,), **kernel.options))
        )
        if "counts" in call.tensors:
            call.tensors["counts"].fill_(1)

    Kernel.launch, launch.is_interpreted = compile_only, lambda: True
    for name, call in CALLS.items():
        if any(pattern in name for pattern in patterns or [""]):
            found[name] = []
            with tp.backend(backends.TRITON):
                call()
    return found


def main():
    print(json.dumps(compile_calls(int(sys.argv[1]), sys.argv[2:]), indent=1))


if __name__ == "__main__":
    main()
