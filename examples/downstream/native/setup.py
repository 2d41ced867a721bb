"""Build with `python setup.py build_ext --inplace`, where torchpairwise is installed."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

import torchpairwise as tp

extension = CppExtension(
    "ridge",
    ["ridge.cpp"],
    include_dirs=[tp.get_include()],
    extra_compile_args=["-std=c++20", "-O1", "-g0"],
    extra_link_args=[tp.library_path()],
)
setup(name="ridge", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
