// Carries out what <torchpairwise.h> has described, as replay.py does in a Python process.
#include <ATen/ops/eye.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <variant>

#include "runtime.h"

namespace torchpairwise::runtime {
namespace {

using Result = std::variant<IValue, Matrix>;

// One step's arguments, which may be the results of earlier steps.
struct Call {
  const std::string& name;
  c10::ArrayRef<IValue> arguments;
  Keywords keywords;
  const std::vector<Result>& earlier;

  Matrix as_matrix(const IValue& given) const {
    if (given.isTensor()) return Matrix::of(given.toTensor());
    if (!given.isTuple()) TORCHPAIRWISE_LACKS(name, " of a matrix and a number");
    return std::get<Matrix>(earlier.at(items(given)[0].toInt()));
  }
  Matrix matrix(size_t place = 0) const { return as_matrix(arguments.at(place)); }
  Tensor tensor(size_t place) const { return arguments.at(place).toOptional<Tensor>().value_or(Tensor()); }
  const std::string& text(size_t place) const { return arguments.at(place).toStringRef(); }

  Tensor scalar(size_t place) const {
    const IValue& given = arguments.at(place);
    if (given.isTuple()) TORCHPAIRWISE_LACKS(name, " of two matrices");
    if (given.isTensor()) check_tensor(given.toTensor(), "a factor or diagonal");
    return given.isTensor() ? given.toTensor() : at::scalar_tensor(given.toScalar(), at::kDouble);
  }

  // A matrix to add to another: as in Python, a tensor is none.
  Matrix term() const {
    if (!arguments.at(1).isTuple()) TORCHPAIRWISE_LACKS(name, " of a matrix and a scalar");
    return matrix(1);
  }

  Entries entries(const Matrix& of) const {
    if (!of.entries) TORCHPAIRWISE_LACKS(name, " of anything but a metric's own matrix");
    return *of.entries;
  }

  // The axis to reduce, -2 or -1, or 0 for both.
  int64_t axis(size_t place) const {
    const IValue& given = arguments.at(place);
    std::vector<int64_t> dims;
    if (!given.isNone()) dims = given.isInt() ? std::vector{given.toInt()} : given.toIntVector();
    const int64_t rank = std::ssize(matrix().shape);
    for (int64_t& dim : dims) dim -= dim >= 0 ? rank : 0;
    const auto rows = std::ranges::count(dims, -2), columns = std::ranges::count(dims, -1);
    TORCH_CHECK_VALUE(rows < 2 && columns < 2 && rows + columns == std::ssize(dims),
                      "dim must be -2 (rows), -1 (columns) or both, once each; got ", given);
    return dims.size() == 1 ? dims[0] : 0;
  }

  // `by_row` reduces a matrix along its rows, and `merge` those results.
  template <class ByRow, class Merge>
  IValue reduce(ByRow by_row, Merge merge) {
    const int64_t dim = axis(1);
    Tensor result = by_row(dim == -2 ? matrix().transposed() : matrix());
    result = (dim ? result : merge(result)).to(matrix().dtype);
    if (!keywords.take("keepdim", false).toBool()) return result;
    return dim ? result.unsqueeze(dim) : result.unsqueeze(-1).unsqueeze(-1);
  }
};

IValue as_tuple(const auto& values) {
  return c10::ivalue::Tuple::create(std::vector<IValue>(values.begin(), values.end()));
}

Result source(Call& call, const std::string& argument, const std::string& role) {
  const IValue chunk_size = call.keywords.take("chunk_size", 1);  // which compiled kernels have no use for
  TORCH_CHECK_VALUE(chunk_size.toInt() > 0, "chunk_size must be a positive integer, got ", chunk_size);
  if (argument.empty()) return call.matrix();
  const Record metric = find_metric(call.text(2), argument, role);
  return Matrix::of(bind(metric, call.tensor(0), call.tensor(1), std::exchange(call.keywords, {})));
}

Result to_dense(Call& call) {
  const Matrix matrix = call.matrix();
  if (!matrix.entries) return matrix.matmul(at::eye(matrix.columns(), matrix.dtype));
  const Entries& entries = *matrix.entries;
  const Tensor dense = evaluate(entries.programs["all_pairs"], entries.operands, arithmetic(entries.dtype))[0];
  return (entries.is_transposed ? dense.mT() : dense).to(entries.dtype);
}

Result topk(Call& call) {
  const bool of_columns = call.axis(2) == -2, exclude_self = call.keywords.take("exclude_self", false).toBool();
  const Entries entries = call.entries(of_columns ? call.matrix().transposed() : call.matrix());
  const int64_t k = call.arguments.at(1).toInt();
  const auto [values, indices] = entries.best(k, call.arguments.at(3).toBool(), exclude_self);
  return as_tuple(of_columns ? Tensors{values.mT(), indices.mT()} : Tensors{values, indices});
}

const std::map<std::string, Result (*)(Call&)> kSteps = {
    {"compare", [](Call& call) -> Result {
       const std::string mode = call.keywords.take("mode", "all_pairs").toStringRef();
       const Record metric = find_metric(call.text(2), "metric");
       return compare(metric, call.tensor(0), call.tensor(1), mode, std::exchange(call.keywords, {}));
     }},
    {"pairwise", [](Call& call) { return source(call, "metric", ""); }},
    {"kernel", [](Call& call) { return source(call, "kernel", "kernel"); }},
    {"matrix", [](Call& call) { return source(call, "", ""); }},
    {"shape", [](Call& call) -> Result { return as_tuple(call.matrix().shape); }},
    {"mT", [](Call& call) -> Result { return call.matrix().transposed(); }},
    {"detach", [](Call& call) -> Result { return call.matrix().detached(); }},
    {"add_diagonal", [](Call& call) -> Result { return call.matrix().plus_diagonal(call.scalar(1)); }},
    {"__mul__", [](Call& call) -> Result { return call.matrix().scaled(call.scalar(1)); }},
    {"__truediv__", [](Call& call) -> Result { return call.matrix().scaled(call.scalar(1).reciprocal()); }},
    {"__neg__", [](Call& call) -> Result { return call.matrix().scaled(at::scalar_tensor(-1)); }},
    {"__add__", [](Call& call) -> Result { return call.matrix().plus(call.term()); }},
    {"__sub__", [](Call& call) -> Result { return call.matrix().plus(call.term().scaled(at::scalar_tensor(-1))); }},
    {"matmul", [](Call& call) -> Result {
       if (call.arguments.at(1).isTuple()) return call.matrix().composed(call.matrix(1));
       return call.matrix().matmul(call.tensor(1));
     }},
    {"sum", [](Call& call) -> Result {
       return call.reduce([](const Matrix& m) { return m.matmul(at::ones({m.columns()}, arithmetic(m.dtype))); },
                          [](const Tensor& sums) { return sums.sum(-1); });
     }},
    {"logsumexp", [](Call& call) -> Result {
       return call.reduce([&](const Matrix& m) { return call.entries(m).logsumexp(); },
                          [](const Tensor& rows) { return rows.logsumexp(-1); });
     }},
    {"to_dense", to_dense},
    {"topk", topk},
    {"linalg.cg", [](Call& call) -> Result {
       const IValue given = call.keywords.take("preconditioner");
       const auto preconditioner = given.isNone() ? std::nullopt : std::optional(call.as_matrix(given));
       return as_tuple(cg(call.matrix(), call.tensor(1), preconditioner, std::exchange(call.keywords, {})));
     }},
    {"linalg.lsqr", [](Call& call) -> Result {
       return as_tuple(lsqr(call.matrix(), call.tensor(1), std::exchange(call.keywords, {})));
     }},
};

}  // namespace

IValue replay(const IValue& steps) {
  std::vector<Result> results;
  for (const IValue& step : items(steps)) {
    const auto fields = items(step);
    Call call{fields.at(0).toStringRef(), items(fields.at(1)), {}, results};
    for (const IValue& pair : items(fields.at(2))) call.keywords.given[items(pair)[0].toStringRef()] = items(pair)[1];
    const auto found = kSteps.find(call.name);
    if (found == kSteps.end()) {
      TORCHPAIRWISE_LACKS(call.name, "; it has to_dense, matmul, sum, logsumexp, topk, cg and lsqr, and can ",
                          "transpose, scale, add and compose matrices");
    }
    results.push_back(found->second(call));
    call.keywords.finish(call.name);
  }
  return std::get<IValue>(results.at(results.size() - 1));
}

}  // namespace torchpairwise::runtime
