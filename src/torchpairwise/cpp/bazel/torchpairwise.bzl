"""Finds the installed PyTorch and torchpairwise. `torchpairwise bazel` prints this file."""

def _find_installed(ctx):
    python = ctx.os.environ.get("PYTHON_BIN_PATH") or ctx.which(ctx.attr.python)
    if not python:
        fail("%s is not on PATH; activate your environment or set PYTHON_BIN_PATH" % ctx.attr.python)
    result = ctx.execute([python, "-m", "torchpairwise.cpp.bazel"])
    if result.return_code:
        fail("%s needs torch and torchpairwise installed:\n%s" % (python, result.stderr))

    # Reading these makes Bazel 7.1 and newer look again after an upgrade.
    for path in result.stdout.splitlines():
        ctx.read(path)

torchpairwise_repository = repository_rule(
    doc = "Makes a repository with the targets :torch and :torchpairwise, and torch_extension in defs.bzl.",
    implementation = _find_installed,
    attrs = {"python": attr.string(default = "python3", doc = "The interpreter, unless PYTHON_BIN_PATH is set.")},
    environ = ["CUDA_HOME", "PATH", "PYTHONPATH", "PYTHON_BIN_PATH"],
    configure = True,
    local = True,
)
