// The mean distance from each sample to its nearest others.
#include <Python.h>

#include <torch/library.h>
#include <torchpairwise.h>

namespace {

at::Tensor spacing(const at::Tensor& x, int64_t k) {
  const auto distances = torchpairwise::streaming::pairwise(x);
  const auto [nearest, indices] = distances.topk(k, -1, /*largest=*/false, /*sorted=*/true, {.exclude_self = true});
  return nearest.mean(-1);
}

}  // namespace

TORCH_LIBRARY(neighbors, library) { library.def("spacing", spacing); }

// An empty module: importing it registers the operator, as torch.ops.neighbors.spacing.
PyMODINIT_FUNC PyInit_neighbors() {
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "neighbors"};
  return PyModule_Create(&module);
}
