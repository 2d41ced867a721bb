// Calls torchpairwise through the dispatcher. It includes only PyTorch's headers and links only PyTorch.
#include <Python.h>

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/cat.h>
#include <torch/library.h>

#include <future>

namespace {

at::Tensor rbf_kernel(const at::Tensor& x, const at::Tensor& centers, double gamma) {
  // Looked up at the first call, so this extension may be loaded before `import torchpairwise`.
  static const auto op =
      c10::Dispatcher::singleton()
          .findSchemaOrThrow("torchpairwise::rbf_kernel", "")
          .typed<at::Tensor(const at::Tensor&, const std::optional<at::Tensor>&, std::optional<double>)>();
  return op.call(x, centers, gamma);
}

// The kernel-weighted mean of `values` at each x. Autograd sees every call, so this needs no backward.
at::Tensor smooth(const at::Tensor& x, const at::Tensor& centers, const at::Tensor& values, double gamma) {
  const at::Tensor weights = rbf_kernel(x, centers, gamma);
  return weights.matmul(values).div(weights.sum(-1));
}

// The same, with a thread for each part of x. PyTorch has released the GIL, which those threads will need.
at::Tensor smooth_in_threads(const at::Tensor& x, const at::Tensor& centers, const at::Tensor& values,
                             double gamma, int64_t threads) {
  std::vector<std::future<at::Tensor>> running;
  for (const at::Tensor& part : x.chunk(threads)) {
    running.push_back(std::async(std::launch::async, smooth, part, centers, values, gamma));
  }
  std::vector<at::Tensor> parts;
  for (auto& part : running) parts.push_back(part.get());
  return at::cat(parts);
}

}  // namespace

TORCH_LIBRARY(smoothing, library) {
  library.def("kernel", rbf_kernel);
  library.def("smooth", smooth);
  library.def("smooth_in_threads", smooth_in_threads);
}

// An empty module: importing it registers the operators, as torch.ops.smoothing.
PyMODINIT_FUNC PyInit_smoothing() {
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "smoothing"};
  return PyModule_Create(&module);
}
