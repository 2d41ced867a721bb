// Fits and evaluates a kernel ridge model, with no Python in the process. Prints one result a line.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/arange.h>
#include <torchpairwise.h>

#include <cstdio>

namespace s = torchpairwise::streaming;

namespace {

// Repeatable points that any language can produce.
at::Tensor points(int64_t count, int64_t features, double rate) {
  return at::arange(count * features, at::kDouble).square().mul(rate).sin().reshape({count, features});
}

void print(const char* name, const at::Tensor& values) {
  const at::Tensor flat = values.detach().to(at::kDouble).contiguous();
  std::printf("%s", name);
  for (int64_t place = 0; place < flat.numel(); place++) std::printf(" %.17g", flat.const_data_ptr<double>()[place]);
  std::printf("\n");
}

}  // namespace

int main() {
  const at::Tensor centers = points(40, 3, 0.7).requires_grad_(), x = points(5, 3, 0.3);
  const at::Tensor targets = points(40, 1, 0.1).squeeze(-1);
  const s::PairwiseOptions options = {.comparison = {.gamma = 0.5}};

  const auto system = s::kernel(centers, std::nullopt, "rbf", options).add_diagonal(0.1);
  const auto fitted = s::linalg::cg(system, targets, {.rtol = 1e-12});
  const auto cross = s::kernel(x, centers, "rbf", options);
  const at::Tensor predictions = cross.matmul(fitted.solution);
  predictions.sum().backward();
  print("predictions", predictions);
  print("gradient", centers.grad());
  print("nearest", std::get<1>(cross.topk(3)));
  print("dense", torchpairwise::ops::rbf_kernel(x, centers, 0.5));

  // The operators have the schemas that they have in a Python process.
  const auto op = c10::Dispatcher::singleton()
                      .findSchemaOrThrow("torchpairwise::rbf_kernel", "")
                      .typed<at::Tensor(const at::Tensor&, const std::optional<at::Tensor>&, std::optional<double>)>();
  print("dispatched", op.call(x, centers, 0.5));
}
