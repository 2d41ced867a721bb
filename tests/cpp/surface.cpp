// Uses each part of <torchpairwise.h>. Every result is named by the Python expression that must equal it.
#include <torch/library.h>
#include <torchpairwise.h>

namespace {

namespace ops = torchpairwise::ops;
namespace s = torchpairwise::streaming;
namespace la = s::linalg;
using at::Tensor;

c10::Dict<std::string, Tensor> results(Tensor x, Tensor y, Tensor v, Tensor w, Tensor labels, Tensor gamma) {
  c10::Dict<std::string, Tensor> all;
  const auto add = [&](const std::string& python, const Tensor& result) { all.insert(python, result); };
  const auto dense = [&](const std::string& python, const s::Matrix& matrix) {
    add("(" + python + ").to_dense()", matrix.to_dense());
  };
  const s::PairwiseOptions options = {.chunk_size = 64, .comparison = {.gamma = gamma}};
  const auto K = s::kernel(x, y, "rbf", options), S = s::kernel(x, c10::nullopt, "rbf", options), D = s::pairwise(x, y);
  const auto A = S.add_diagonal(0.5);

  add("tp.polynomial_kernel(x, y, 2)", ops::polynomial_kernel(x, y, 2));
  add("tp.euclidean_distances(x, w=w)", ops::extended::euclidean_distances(x, {}, w));
  add("tp.cdist(x, y, 'minkowski', p=3)", ops::cdist(x, y, "minkowski", {}, {}, {}, 3));
  add("tp.pdist(x)", ops::pdist(x));
  add("tp.directed_hausdorff_distances(x[None], y[None])[2]",
      std::get<2>(ops::directed_hausdorff_distances(x.unsqueeze(0), y.unsqueeze(0))));
  add("tp.lazy(x[..., None], None, 'dtw', window=1).sum(0)",
      s::pairwise(x.unsqueeze(-1), {}, "dtw", {.comparison = {.window = 1}}).sum(0));
  add("tp.compare(x, y, 'matern', mode='paired', length_scale=w, nu=2.5)",
      ops::compare(x, y, "matern", "paired", {.length_scale = w, .nu = 2.5}));
  dense("tp.lazy(x, y, 'cosine_kernel')", s::kernel(x, y, "cosine"));
  dense("tp.as_lazy(x)", s::matrix(x));
  add("torch.tensor(K.shape)", x.new_zeros({2}, at::kLong).add(K.sizes().back()));

#define SAME(expression) add(#expression, expression)
  SAME(K.matmul(v)), SAME(K.matmul(y)), SAME(K.bilinear(v, v)), SAME(K.quadratic(v)), SAME(K.diagonal());
  SAME(K.block(labels, labels)), SAME(K.softmax_matmul(y)), SAME(K.sum()), SAME(K.sum(0)), SAME(K.mean(-1));
  SAME(K.prod(-2)), SAME(K.logsumexp(-1)), SAME(K.count_nonzero()), SAME(K.amin(1)), SAME(K.amax(1));
  SAME(K.argmin(1)), SAME(K.argmax(1)), SAME(K.all()), SAME(K.any(1)), SAME(K.var(1)), SAME(K.std()), SAME(K.min());
  SAME(K.max()), SAME(K.weighted_mean(D)), SAME(K.weighted_var(v)), SAME(K.weighted_std(v, -2)), SAME(K.median());
  SAME(K.quantile(0.3)), SAME(K.frobenius_inner_product(D)), SAME(K.hsic(D)), SAME(K.displacement());
  SAME(K.residual_outer_product());
  add("K.sum([-2, -1], keepdim=True)", K.sum({-2, -1}, {.keepdim = true}));
  add("K.var(0, correction=0, exclude_self=True)", K.var(0, {.correction = 0, .exclude_self = true}));
  add("K.quantile(0.3, interpolation='higher')", K.quantile(0.3, -1, {.interpolation = "higher"}));
  add("K.hsic(D, unbiased=True)", K.hsic(D, true));
  add("K.frobenius_inner_product(D, center=True)", K.frobenius_inner_product(D, true));
  add("K.residual_outer_product(normalize=True)", K.residual_outer_product(true));
  add("K.topk(2).values", std::get<0>(K.topk(2)));
  add("K.topk(2, 0, False).indices", std::get<1>(K.topk(2, 0, false)));
  add("K.min(1).values", std::get<0>(K.min(1)));
  add("K.max(0).indices", std::get<1>(K.max(0)));
  add("K.sum(1, mask=masks.causal(1) & ~masks.same_group(labels) | masks.diagonal())",
      K.sum(1, {.mask = (s::masks::causal(1) & ~s::masks::same_group(labels)) | s::masks::diagonal()}));
  add("K.sum(1, mask=masks.band(1, 2) & masks.different_group(labels) & (D < 2))",
      K.sum(1, {.mask = s::masks::band(1, 2) & s::masks::different_group(labels) & (D < 2)}));

#define DENSE(expression) dense(#expression, expression)
  DENSE(K + D), DENSE(K - 3), DENSE(3 - K), DENSE(3 + K), DENSE(gamma * K), DENSE(K * D), DENSE(K / 3), DENSE(3 / K);
  DENSE(-K), DENSE(K < D), DENSE(0.3 < K), DENSE(K <= 0.3), DENSE(0.3 <= K), DENSE(K > D), DENSE(0.3 > K);
  DENSE(K >= D), DENSE(0.3 >= K), DENSE(~(K < D)), DENSE((K < D) & (D < 2)), DENSE((K > D) | (D > 2));
  DENSE(K.neg()), DENSE(K.abs()), DENSE(K.square()), DENSE(K.sqrt()), DENSE(K.rsqrt()), DENSE(K.reciprocal());
  DENSE(K.exp()), DENSE(K.expm1()), DENSE(K.log()), DENSE(K.log1p()), DENSE(K.sin()), DENSE(K.cos()), DENSE(K.tanh());
  DENSE(K.sigmoid()), DENSE(K.sign()), DENSE(K.floor()), DENSE(K.ceil()), DENSE(K.relu()), DENSE(K.isnan());
  DENSE(K.isinf()), DENSE(K.isfinite()), DENSE(K.row_index()), DENSE(K.column_index()), DENSE(K.pow(3));
  DENSE(K.eq(D)), DENSE(K.ne(0)), DENSE(K.minimum(D)), DENSE(K.maximum(0.3)), DENSE(K.row_values(v));
  DENSE(K.column_values(v)), DENSE(K.add_rows(v)), DENSE(K.add_columns(v)), DENSE(K.weight_rows(v));
  DENSE(K.weight_columns(v)), DENSE(K.clamp(0.2, 0.6)), DENSE(K.where(D < 2, D)), DENSE(K.masked(D < 2));
  DENSE(K.detach()), DENSE(K.softmax()), DENSE(K.centered()), DENSE(K.centered(v));
  dense("K.clamp(max=0.5)", K.clamp(std::nullopt, 0.5f));
  dense("tp.eye_like(K) + tp.diag_embed(v)", s::eye_like(K) + s::diag_embed(v));
  const s::LinearOperator L = s::aslinearoperator(K);
  dense("(K @ D).mT * 3 + tp.diag_embed(v)", L.compose(D).transpose().scale(3).add_diagonal(v));
  dense("K @ tp.as_lazy(y)", L.compose(y));
  dense("2 * K.centered() - D + K * gamma", 2 * L.centered() - D + L * gamma);

  add("la.cg(A, v, rtol=1e-12).solution", la::cg(A, v, {.rtol = 1e-12, .preconditioner = s::eye_like(A)}).solution);
  add("la.cg(A.to_dense(), v).iterations", la::cg(A.to_dense(), v).iterations);
  add("la.cg(A, v, max_iter=1, check=False).status", la::cg(A, v, {.max_iter = 1, .check = false}).status);
  add("la.minres(A, v).solution", la::minres(A, v).solution);
  add("la.gmres(A, v, restart=5).solution", la::gmres(A, v, {.restart = 5}).solution);
  add("la.solve(A, y, method='cg').solution", la::solve(A, y, {.method = "cg"}).solution);
  add("la.lsqr(K, v, damp=0.5).solution", la::lsqr(K, v, {.damp = 0.5}).solution);
  add("la.lstsq(K, v, damp=0.5).residual_norm", la::lstsq(K, v, {.damp = 0.5}).residual_norm);
  add("la.eigh(A.detach(), k=2).eigenvalues", la::eigh(A.detach(), {.k = 2}).eigenvalues);
  add("la.svd(K.detach(), k=2).singular_values", la::svd(K.detach(), {.k = 2}).singular_values);
  add("la.trace(A, method='exact').estimate", la::trace(A, {.method = "exact"}).estimate);
  add("la.logdet(A, method='exact').estimate", la::logdet(A, {.method = "exact"}).estimate);

  // A step that is used twice is listed once, or this would never end.
  auto doubled = K;
  for (int step = 0; step < 40; step++) doubled = doubled + doubled;
  dense("K * 2.0**40", doubled);
  return all;
}

void endless(Tensor x) {
  for (auto matrix = s::matrix(x);;) matrix = -matrix;
}

}  // namespace

TORCH_LIBRARY(surface, library) {
  library.def("results", results);
  library.def("endless", endless);
}
