"""Build with `python setup.py build_ext --inplace`. Nothing of torchpairwise is needed until run time."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(
    name="smoothing",
    ext_modules=[
        CppExtension("smoothing", ["smoothing.cpp"], extra_compile_args=["-std=c++20", "-O1", "-g0"])
    ],
    cmdclass={"build_ext": BuildExtension},
)
