// From a metric's name and a call's arguments to its programs, and the consumers that need single entries.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/where.h>

#include <algorithm>

#include "runtime.h"

namespace torchpairwise::runtime {
namespace {

// Brings the argument to the form that its case takes, and gives its word in that case's key.
std::string classify(const Record& parameter, IValue& value, int64_t features) {
  const std::string name = parameter["name"]->toStringRef(), kind = parameter["kind"]->toStringRef();
  const bool is_batch = kind == "real" || kind == "exponent";
  if (value.isNone()) return "None";
  if (!value.isTensor()) {
    TORCH_CHECK_TYPE(kind != "weights" && kind != "matrix", name, " must be a tensor, got ", value);
    TORCH_CHECK_TYPE(value.isScalar() && !value.isComplexDouble(), name, " must be a number, got ", value);
    const double number = value.toScalar().toDouble();
    const IValue fixed = parameter["fixed"];
    if (std::ranges::count(items(fixed), number, &IValue::toDouble)) return c10::str(number + 0.0);
    if (!is_batch && kind != "scale") TORCHPAIRWISE_LACKS(name, "=", value, "; it has ", fixed);
    value = at::scalar_tensor(number, at::kDouble);
    return "scalar";
  }
  Tensor tensor = value.toTensor();
  check_tensor(tensor, name);
  if (is_batch || (kind == "scale" && tensor.dim() == 0)) return "scalar";
  TORCH_CHECK_TYPE(kind == "scale" || kind == "weights" || kind == "matrix", name, " must be a number, got a tensor");
  if (kind == "scale" && tensor.size(-1) == 1) {
    at::DimVector shape(tensor.sizes());
    shape.back() = features;
    value = tensor = tensor.expand(shape);
  }
  const std::vector<int64_t> wanted(kind == "matrix" ? 2 : 1, features);
  TORCH_CHECK_VALUE(tensor.dim() >= std::ssize(wanted) && tensor.sizes().slice(tensor.dim() - wanted.size()) == wanted,
                    name, " must end in the sizes ", at::IntArrayRef(wanted), ", got ", tensor.sizes());
  return kind == "matrix" ? "matrix" : "vector";
}

void check_samples(const Record& metric, const Tensor& x1, const Tensor& x2) {
  for (const auto& [name, x] : {std::pair("x1", x1), std::pair("x2", x2)}) {
    check_tensor(x, name);
    TORCH_CHECK_VALUE(x.dim() >= 2 && x.size(-1) > 0, name,
                      " must be [..., samples, features] with at least one feature, got ", x.sizes());
  }
  TORCH_CHECK_VALUE(x1.size(-1) == x2.size(-1), "x1 and x2 must have as many features, got shapes ", x1.sizes(),
                    " and ", x2.sizes());
  const IValue features = metric["features"];
  TORCH_CHECK_VALUE(features.isNone() || features.toInt() == x1.size(-1), metric["name"]->toStringRef(),
                    " needs samples of ", features, " features, got ", x1.sizes());
}

}  // namespace

Record find_metric(const std::string& name, const std::string& argument, const std::string& role) {
  TORCH_CHECK_VALUE(table()[argument].has(name), "unknown ", argument, " '", name, "'");
  const std::string function = table()[argument][name]->toStringRef();
  if (!table()["metrics"].has(function)) {
    TORCHPAIRWISE_LACKS(function, "; if that compares vectors, add it to `torchpairwise sdk --metrics`");
  }
  const Record metric = table()["metrics"][function];
  TORCH_CHECK_VALUE(role.empty() || metric["role"]->toStringRef() == role, argument, " must be a ", role, ", but ",
                    function, " is a ", metric["role"]->toStringRef());
  return metric;
}

Entries bind(const Record& metric, Tensor x1, Tensor x2, Keywords options) {
  const bool is_self = !x2.defined() || x2.is_same(x1), differentiable = metric["differentiable"]->toBool();
  if (is_self) x2 = x1;
  check_samples(metric, x1, x2);

  // Samples that have no gradient are labels or truth values, and do not decide the result's dtype.
  at::ScalarType samples = c10::promoteTypes(x1.scalar_type(), x2.scalar_type());
  std::optional<at::ScalarType> promoted = differentiable ? std::optional(samples) : std::nullopt;
  std::vector<IValue> inputs(2);
  std::string key;
  for (const Record parameter : items(metric["parameters"])) {
    const std::string name = parameter["name"]->toStringRef();
    IValue value = options.take(name, parameter["default"]);
    key += " " + name + "=" + classify(parameter, value, x1.size(-1));
    if (value.isTensor() && value.toTensor().dim()) {
      const at::ScalarType own = value.toTensor().scalar_type();
      promoted = c10::promoteTypes(promoted.value_or(own), own);
    }
    inputs.push_back(std::move(value));
  }
  options.finish(metric["name"]->toStringRef());
  const at::ScalarType dtype = floating(promoted.value_or(at::kFloat));
  if (differentiable || c10::isFloatingType(samples)) {
    samples = arithmetic(differentiable ? dtype : samples);
  } else if (samples != at::kBool) {
    samples = at::kLong;
  }
  inputs[0] = x1.to(samples);
  if (!is_self) inputs[1] = x2.to(samples);

  const Record programs = metric["cases"][(is_self ? "self " : "other ") + name_of(samples) + key];
  Entries entries{programs, follow(programs["operands"], std::move(inputs)), {}, dtype};
  const auto spaces = items(programs["all_pairs"]["operands"]);
  for (size_t place = 0; place < spaces.size(); place++) {
    const Tensor& operand = entries.operands[place];
    const int64_t rank = (items(spaces[place])[0].toInt() != 0) + !items(spaces[place])[1].isNone();
    entries.shape = at::infer_size_dimvector(entries.shape, operand.sizes().slice(0, operand.dim() - rank));
  }
  entries.shape.append({x1.size(-2), x2.size(-2)});
  return entries;
}

Tensor compare(const Record& metric, Tensor x1, Tensor x2, const std::string& mode, Keywords options) {
  const bool is_single = mode == "single", is_paired = is_single || mode == "paired";
  TORCH_CHECK_VALUE(is_paired || mode == "all_pairs" || mode == "condensed",
                    "mode must be one of all_pairs, paired, condensed, single; got '", mode, "'");
  TORCH_CHECK_VALUE(!is_paired || x2.defined(), "mode='", mode, "' needs x2");
  TORCH_CHECK_VALUE(mode != "condensed" || (!x2.defined() && metric["symmetric"]->toBool()),
                    "mode='condensed' needs a symmetric metric and takes no x2; use mode='all_pairs'");
  if (is_single) {
    TORCH_CHECK_VALUE(x1.dim() && x2.dim(), "x1 and x2 must have an axis of features");
    const bool is_self = x2.is_same(x1);
    x1 = x1.unsqueeze(-2);
    x2 = is_self ? x1 : x2.unsqueeze(-2);
  }
  const Entries entries = bind(metric, x1, x2, std::move(options));
  TORCH_CHECK_VALUE(!is_paired || x1.size(-2) == x2.size(-2),
                    "mode='paired' needs as many samples in x1 as in x2, got ", x1.size(-2), " and ", x2.size(-2));
  const Record program = entries.programs[is_paired ? "paired" : mode];
  const Tensor result = evaluate(program, entries.operands, arithmetic(entries.dtype))[0].to(entries.dtype);
  return is_single ? result.squeeze(-1) : result;
}

// An asymmetric metric has programs for its columns. A symmetric one exchanges its samples.
Entries Entries::transposed() const {
  Entries result = *this;
  std::swap(result.shape[shape.size() - 2], result.shape.back());
  if (programs.has("columns")) {
    result.is_transposed = !is_transposed;
  } else {
    const auto of_rows = [](const IValue& space) { return items(space)[0].toInt() == kRow; };
    const auto x1 = result.operands.begin();
    const auto x2 = x1 + std::ranges::count_if(items(programs["all_pairs"]["operands"]), of_rows);
    std::swap_ranges(x1, x2, x2);
  }
  return result;
}

Tensors Entries::run(const std::string& consumer, at::ScalarType dtype, Tensors before, const Tensors& after,
                     int64_t k) const {
  before.insert(before.end(), operands.begin(), operands.end());
  before.insert(before.end(), after.begin(), after.end());
  return evaluate(programs[is_transposed ? "columns" : "rows"][consumer], std::move(before), arithmetic(dtype), k);
}

Tensor Entries::logsumexp() const {
  const Tensors parts = run("exponential", dtype);
  return follow(table()["logsumexp"], {parts[0], parts[1]})[0];
}

std::pair<Tensor, Tensor> Entries::best(int64_t k, bool largest, bool exclude_self) const {
  const int64_t rows = shape[shape.size() - 2], most = shape.back() - (exclude_self && rows);
  TORCH_CHECK_VALUE(!exclude_self || rows == shape.back(), "exclude_self needs as many rows as columns, got shape ",
                    at::IntArrayRef(shape));
  TORCH_CHECK_VALUE(0 <= k && k <= most, "k must be between 0 and the number of candidates, ", most, "; got ", k);
  const Tensor owners = at::arange(rows, at::kLong).unsqueeze(-1);
  Tensors found = run(largest ? "largest" : "smallest", dtype, {}, {}, std::max<int64_t>(k + exclude_self, 1));
  // One more was found, and from each row's own index on they move up a place.
  const Tensor moves = exclude_self ? found[1].eq(owners).cumsum(-1).slice(-1, 0, k).ne(0) : Tensor();
  for (Tensor& part : found) {
    part = exclude_self ? at::where(moves, part.slice(-1, 1, k + 1), part.slice(-1, 0, k)) : part.slice(-1, 0, k);
  }
  const auto is_differentiated = [](const Tensor& x) {
    return (x.requires_grad() && at::GradMode::is_enabled()) || x._fw_grad(0).defined();
  };
  if (std::ranges::any_of(operands, is_differentiated)) {
    const Tensors pairs = {owners.expand({rows, k}).flatten(), found[1].flatten(-2)};
    found[0] = run("found", dtype, pairs, {found[0].flatten(-2)})[0].reshape(found[0].sizes());
  }
  return {found[0].to(dtype), found[1]};
}

}  // namespace torchpairwise::runtime
