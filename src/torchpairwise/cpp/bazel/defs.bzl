"""Builds a Python extension on PyTorch and torchpairwise."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load(":installed.bzl", "NVCC")

def _compile_with_nvcc(ctx):
    if not NVCC:
        fail("gpu_srcs needs nvcc; put it on PATH or set CUDA_HOME")
    headers = ctx.attr.headers[CcInfo].compilation_context
    objects = []
    for source in ctx.files.srcs:
        output = ctx.actions.declare_file("%s/%s.pic.o" % (ctx.label.name, source.short_path.replace("../", "")))
        arguments = ctx.actions.args()
        arguments.add_all(["-c", source, "-o", output, "-std=c++20", "-Xcompiler=-fPIC", "--expt-relaxed-constexpr"])
        arguments.add_all(headers.defines, format_each = "-D%s")
        arguments.add_all(depset(transitive = [headers.quote_includes, headers.includes]), format_each = "-I%s")
        arguments.add_all(headers.system_includes, before_each = "-isystem")
        arguments.add_all(ctx.attr.copts)
        ctx.actions.run(
            executable = NVCC,
            arguments = [arguments],
            inputs = depset([source], transitive = [headers.headers]),
            outputs = [output],
            mnemonic = "Nvcc",
            # nvcc finds the host compiler on PATH.
            use_default_shell_env = True,
        )
        objects.append(output)
    return [DefaultInfo(files = depset(objects))]

_nvcc_objects = rule(
    implementation = _compile_with_nvcc,
    attrs = {
        "copts": attr.string_list(),
        "headers": attr.label(providers = [CcInfo]),
        "srcs": attr.label_list(allow_files = [".cu"]),
    },
)

def torch_extension(name, srcs, hdrs = [], gpu_srcs = [], deps = [], copts = [], gpu_copts = [], **kwargs):
    """Builds NAME.so, which Python imports as NAME after `import torch`.

    Args:
      name: The module's name, which the sources also get as TORCH_EXTENSION_NAME.
      srcs: C++ sources.
      hdrs: Headers, for both kinds of source.
      gpu_srcs: CUDA sources, compiled with nvcc.
      deps: More C++ libraries. PyTorch, torchpairwise and Python's headers are always there.
      copts: More flags for the C++ compiler.
      gpu_copts: More flags for nvcc, such as "-arch=sm_80".
      **kwargs: Passed to cc_binary.
    """
    ours = ["//:torchpairwise", "//:torch_python"] + (["//:cuda"] if gpu_srcs else [])
    cc_library(
        name = name + "_headers",
        hdrs = hdrs,
        defines = ["TORCH_EXTENSION_NAME=" + name, "TORCH_API_INCLUDE_EXTENSION_H"],
        deps = deps + [Label(target) for target in ours],
    )
    if gpu_srcs:
        _nvcc_objects(name = name + "_gpu", srcs = gpu_srcs, headers = name + "_headers", copts = gpu_copts)
    cc_binary(
        name = name + ".so",
        srcs = srcs + ([name + "_gpu"] if gpu_srcs else []),
        copts = ["-std=c++20"] + copts,
        linkshared = True,
        deps = [name + "_headers"],
        **kwargs
    )
    native.alias(name = name, actual = name + ".so", visibility = kwargs.get("visibility"))
