// Kernel ridge regression on torchpairwise's own headers. The kernel matrix is never stored.
#include <Python.h>

#include <torch/library.h>
#include <torchpairwise.h>

namespace {

namespace s = torchpairwise::streaming;

s::ScalarExpression gaussian(const at::Tensor& x, const std::optional<at::Tensor>& centers, double gamma) {
  s::PairwiseOptions options;
  options.comparison.gamma = gamma;
  options.chunk_size = 1024;
  return s::kernel(x, centers, "rbf", options);
}

at::Tensor fit(const at::Tensor& centers, const at::Tensor& targets, double gamma, double ridge) {
  const auto system = gaussian(centers, std::nullopt, gamma).add_diagonal(ridge);
  return s::linalg::cg(system, targets, {.rtol = 1e-10}).solution;
}

at::Tensor predict(const at::Tensor& x, const at::Tensor& centers, const at::Tensor& coefficients, double gamma) {
  return gaussian(x, centers, gamma).matmul(coefficients);
}

}  // namespace

TORCH_LIBRARY(ridge, library) {
  library.def("fit", fit);
  library.def("predict", predict);
}

// An empty module: importing it registers the operators, as torch.ops.ridge.
PyMODINIT_FUNC PyInit_ridge() {
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "ridge"};
  return PyModule_Create(&module);
}
