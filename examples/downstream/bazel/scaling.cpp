// An operator with a CUDA kernel of its own.
#include <Python.h>

#include <ATen/DeviceGuard.h>
#include <torch/library.h>

#include "scaling.h"

namespace {

at::Tensor scaled(const at::Tensor& x, double factor) {
  const at::DeviceGuard guard(x.device());
  const at::Tensor result = x.clone(at::MemoryFormat::Contiguous);
  const int error = scale_on_device(result.data_ptr<float>(), result.numel(), static_cast<float>(factor));
  TORCH_CHECK(error == 0, "the kernel failed with CUDA error ", error);
  return result;
}

}  // namespace

TORCH_LIBRARY(scaling, library) { library.def("scaled(Tensor x, float factor) -> Tensor"); }
TORCH_LIBRARY_IMPL(scaling, CUDA, library) { library.impl("scaled", scaled); }

PyMODINIT_FUNC PyInit_scaling() {
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "scaling"};
  return PyModule_Create(&module);
}
