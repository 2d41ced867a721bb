// Lazy matrices. Each member is the Python one of the same name. Building an expression only describes it, so
// a mistake in it throws when a consumer runs.
#pragma once

#include <torchpairwise/options.h>

#include <initializer_list>

namespace torchpairwise::streaming {

class LinearOperator;
class ScalarExpression;

// A number or a 0-d tensor.
struct Scalar : detail::Value {
  template <class T>
    requires std::is_arithmetic_v<T> || std::same_as<T, at::Tensor>
  Scalar(const T& value) : Value(std::conditional_t<std::same_as<T, float>, double, T>(value)) {}
};

// A scalar or an expression.
struct Operand : detail::Value {
  template <std::convertible_to<Scalar> T>
  Operand(const T& value) : Value(Scalar(value)) {}
  Operand(const ScalarExpression& expression);
};

// The pairs to keep: a rule from `masks`, a bool expression or a bool tensor.
struct Mask : detail::Value {
  explicit Mask(Value described) : Value(std::move(described)) {}
  Mask(const at::Tensor& kept) : Value(kept) {}
  Mask(const ScalarExpression& kept);

  Mask operator&(const Mask& other) const { return Mask(detail::describe("__and__", {*this, other})); }
  Mask operator|(const Mask& other) const { return Mask(detail::describe("__or__", {*this, other})); }
  Mask operator~() const { return Mask(detail::describe("__invert__", {*this})); }
};

namespace masks {

inline Mask same_group(const at::Tensor& labels, const std::optional<at::Tensor>& other = {}) {
  return Mask(detail::describe("masks.same_group", {labels, other}));
}
inline Mask different_group(const at::Tensor& labels, const std::optional<at::Tensor>& other = {}) {
  return Mask(detail::describe("masks.different_group", {labels, other}));
}
inline Mask causal(int64_t offset = 0) { return Mask(detail::describe("masks.causal", {offset})); }
inline Mask band(int64_t lower = 0, int64_t upper = 0) {
  return Mask(detail::describe("masks.band", {lower, upper}));
}
inline Mask diagonal() { return Mask(detail::describe("masks.diagonal", {})); }

}  // namespace masks

// -2 for the rows, -1 for the columns, or `{}` for both.
struct Dims : detail::Value {
  Dims(std::nullopt_t = std::nullopt) : Value(std::nullopt) {}
  Dims(int64_t dim) : Value(dim) {}
  Dims(std::initializer_list<int64_t> dims) : Value(std::vector<int64_t>(dims)) {}
};

struct PairwiseOptions {
  std::optional<int64_t> chunk_size;
  ComparisonOptions comparison;

  detail::Keywords keywords() const {
    detail::Keywords all = comparison.keywords();
    all.emplace_back("chunk_size", chunk_size);
    return all;
  }
};

// The keywords of the consumers. Each takes those that it takes in Python.
struct ReduceOptions {
  std::optional<double> correction;
  std::optional<std::string> interpolation;
  std::optional<bool> keepdim;
  std::optional<bool> exclude_self;
  std::optional<Mask> mask;

  detail::Keywords keywords() const {
    return {{"correction", correction}, {"interpolation", interpolation}, {"keepdim", keepdim},
            {"exclude_self", exclude_self}, {"mask", mask}};
  }
};

// What a lazy matrix of any kind can do. A solver also takes a dense tensor as one.
class Matrix : public detail::Value {
 public:
  Matrix(const at::Tensor& dense) : Value(dense) {}

  std::vector<int64_t> sizes() const {
    const c10::IValue shape = detail::run(then("shape"));
    std::vector<int64_t> result;
    for (const c10::IValue& size : shape.toTupleRef().elements()) result.push_back(size.toInt());
    return result;
  }

  at::Tensor to_dense() const { return tensor("to_dense"); }
  at::Tensor matmul(const at::Tensor& values) const { return tensor("matmul", {values}); }
  at::Tensor quadratic(const at::Tensor& values) const { return tensor("quadratic", {values}); }
  at::Tensor bilinear(const at::Tensor& left, const at::Tensor& right) const {
    return tensor("bilinear", {left, right});
  }
  at::Tensor sum(Dims dim = {}, const ReduceOptions& options = {}) const { return reduced("sum", {dim}, options); }
  at::Tensor mean(Dims dim = {}, const ReduceOptions& options = {}) const {
    return reduced("mean", {dim}, options);
  }

  // This matrix times `right`.
  LinearOperator compose(const Matrix& right) const;
  LinearOperator centered(const std::optional<at::Tensor>& reference_mean = {}) const;

 protected:
  struct Described {};
  Matrix(Described, Value described) : Value(std::move(described)) {}

  Value then(const char* name, detail::Arguments arguments = {}, detail::Keywords keywords = {}) const {
    arguments.insert(arguments.begin(), *this);
    return detail::describe(name, std::move(arguments), std::move(keywords));
  }
  at::Tensor tensor(const char* name, detail::Arguments arguments = {}, detail::Keywords keywords = {}) const {
    return detail::run(then(name, std::move(arguments), std::move(keywords))).toTensor();
  }
  at::Tensor reduced(const char* name, detail::Arguments arguments, const ReduceOptions& options) const {
    return tensor(name, std::move(arguments), options.keywords());
  }
};

// The members that give a matrix of the same kind.
template <class Self>
class Algebra : public Matrix {
 public:
  explicit Algebra(Value described) : Matrix(Described{}, std::move(described)) {}

  Self transpose() const { return Self(then("mT")); }
  Self detach() const { return Self(then("detach")); }
  Self scale(const Scalar& factor) const { return Self(then("__mul__", {factor})); }
  Self operator-() const { return Self(then("__neg__")); }
  // Adds a number, a 0-d tensor or a tensor [..., N] to the diagonal.
  Self add_diagonal(const Scalar& values) const { return Self(then("add_diagonal", {values})); }
};

// A matrix known only by its products.
class LinearOperator : public Algebra<LinearOperator> {
 public:
  using Algebra::Algebra;
  LinearOperator(const ScalarExpression& expression);
};

// A matrix [..., N, M] whose entries are computed when they are needed, and never stored.
class ScalarExpression : public Algebra<ScalarExpression> {
 public:
  using Algebra::Algebra;
  using ValuesAndIndices = std::tuple<at::Tensor, at::Tensor>;

  at::Tensor diagonal() const { return tensor("diagonal"); }
  at::Tensor block(const at::Tensor& rows, const at::Tensor& columns) const {
    return tensor("block", {rows, columns});
  }
  at::Tensor softmax_matmul(const at::Tensor& values, const ReduceOptions& options = {}) const {
    return reduced("softmax_matmul", {values}, options);
  }
  LinearOperator softmax(int64_t dim = -1, const ReduceOptions& options = {}) const {
    return LinearOperator(then("softmax", {dim}, options.keywords()));
  }
  ValuesAndIndices topk(int64_t k, int64_t dim = -1, bool largest = true, bool sorted = true,
                        const ReduceOptions& options = {}) const {
    return ranked("topk", {k, dim, largest, sorted}, options);
  }
  ValuesAndIndices min(int64_t dim, const ReduceOptions& options = {}) const { return ranked("min", {dim}, options); }
  ValuesAndIndices max(int64_t dim, const ReduceOptions& options = {}) const { return ranked("max", {dim}, options); }
  at::Tensor min() const { return tensor("min"); }
  at::Tensor max() const { return tensor("max"); }

#define TORCHPAIRWISE_MEMBER(name) \
  at::Tensor name(Dims dim = {}, const ReduceOptions& options = {}) const { return reduced(#name, {dim}, options); }
  TORCHPAIRWISE_MEMBER(prod) TORCHPAIRWISE_MEMBER(logsumexp) TORCHPAIRWISE_MEMBER(count_nonzero)
  TORCHPAIRWISE_MEMBER(amin) TORCHPAIRWISE_MEMBER(amax) TORCHPAIRWISE_MEMBER(argmin) TORCHPAIRWISE_MEMBER(argmax)
  TORCHPAIRWISE_MEMBER(all) TORCHPAIRWISE_MEMBER(any) TORCHPAIRWISE_MEMBER(var) TORCHPAIRWISE_MEMBER(std)
#undef TORCHPAIRWISE_MEMBER

  // The weights are a vector along `dim`, or an expression.
#define TORCHPAIRWISE_MEMBER(name)                                                                      \
  at::Tensor name(const Matrix& weights, Dims dim = -1, const ReduceOptions& options = {}) const { \
    return reduced(#name, {weights, dim}, options);                                                \
  }
  TORCHPAIRWISE_MEMBER(weighted_mean) TORCHPAIRWISE_MEMBER(weighted_var) TORCHPAIRWISE_MEMBER(weighted_std)
#undef TORCHPAIRWISE_MEMBER

  at::Tensor median(Dims dim = -1, const ReduceOptions& options = {}) const {
    return reduced("median", {dim}, options);
  }
  at::Tensor quantile(double q, Dims dim = -1, const ReduceOptions& options = {}) const {
    return reduced("quantile", {q, dim}, options);
  }
  at::Tensor frobenius_inner_product(const Matrix& other, bool center = false, bool normalize = false) const {
    return tensor("frobenius_inner_product", {other}, {{"center", center}, {"normalize", normalize}});
  }
  at::Tensor hsic(const Matrix& other, bool unbiased = false) const {
    return tensor("hsic", {other}, {{"unbiased", unbiased}});
  }
  at::Tensor displacement(bool normalize = false) const {
    return tensor("displacement", {}, {{"normalize", normalize}});
  }
  at::Tensor residual_outer_product(bool normalize = false, bool center = false) const {
    return tensor("residual_outer_product", {}, {{"normalize", normalize}, {"center", center}});
  }

#define TORCHPAIRWISE_MEMBER(name) \
  ScalarExpression name() const { return ScalarExpression(then(#name)); }
  TORCHPAIRWISE_MEMBER(neg) TORCHPAIRWISE_MEMBER(abs) TORCHPAIRWISE_MEMBER(square) TORCHPAIRWISE_MEMBER(sqrt)
  TORCHPAIRWISE_MEMBER(rsqrt) TORCHPAIRWISE_MEMBER(reciprocal) TORCHPAIRWISE_MEMBER(exp) TORCHPAIRWISE_MEMBER(expm1)
  TORCHPAIRWISE_MEMBER(log) TORCHPAIRWISE_MEMBER(log1p) TORCHPAIRWISE_MEMBER(sin) TORCHPAIRWISE_MEMBER(cos)
  TORCHPAIRWISE_MEMBER(tanh) TORCHPAIRWISE_MEMBER(sigmoid) TORCHPAIRWISE_MEMBER(sign) TORCHPAIRWISE_MEMBER(floor)
  TORCHPAIRWISE_MEMBER(ceil) TORCHPAIRWISE_MEMBER(relu) TORCHPAIRWISE_MEMBER(isnan) TORCHPAIRWISE_MEMBER(isinf)
  TORCHPAIRWISE_MEMBER(isfinite) TORCHPAIRWISE_MEMBER(logical_not)
  TORCHPAIRWISE_MEMBER(row_index) TORCHPAIRWISE_MEMBER(column_index)
#undef TORCHPAIRWISE_MEMBER

#define TORCHPAIRWISE_MEMBER(Type, name) \
  ScalarExpression name(const Type& other) const { return ScalarExpression(then(#name, {other})); }
  TORCHPAIRWISE_MEMBER(Operand, pow) TORCHPAIRWISE_MEMBER(Operand, eq) TORCHPAIRWISE_MEMBER(Operand, ne)
  TORCHPAIRWISE_MEMBER(Operand, minimum) TORCHPAIRWISE_MEMBER(Operand, maximum)
  TORCHPAIRWISE_MEMBER(Mask, logical_and) TORCHPAIRWISE_MEMBER(Mask, logical_or)
  TORCHPAIRWISE_MEMBER(at::Tensor, row_values) TORCHPAIRWISE_MEMBER(at::Tensor, column_values)
  TORCHPAIRWISE_MEMBER(at::Tensor, add_rows) TORCHPAIRWISE_MEMBER(at::Tensor, add_columns)
  TORCHPAIRWISE_MEMBER(at::Tensor, weight_rows) TORCHPAIRWISE_MEMBER(at::Tensor, weight_columns)
#undef TORCHPAIRWISE_MEMBER

  ScalarExpression clamp(const std::optional<Operand>& min, const std::optional<Operand>& max = {}) const {
    return ScalarExpression(then("clamp", {min, max}));
  }
  ScalarExpression where(const Mask& condition, const Operand& other) const {
    return ScalarExpression(then("where", {condition, other}));
  }
  ScalarExpression masked(const Mask& mask, const Operand& value = 0) const {
    return ScalarExpression(then("masked", {mask, value}));
  }
  ScalarExpression operator~() const { return logical_not(); }
  ScalarExpression operator&(const Mask& other) const { return logical_and(other); }
  ScalarExpression operator|(const Mask& other) const { return logical_or(other); }

 private:
  ValuesAndIndices ranked(const char* name, detail::Arguments arguments, const ReduceOptions& options) const {
    const c10::IValue found = detail::run(then(name, std::move(arguments), options.keywords()));
    return detail::unpack<ValuesAndIndices, 2>(found.toTupleRef().elements());
  }
};

inline Operand::Operand(const ScalarExpression& expression) : Value(expression) {}
inline Mask::Mask(const ScalarExpression& kept) : Value(kept) {}
inline LinearOperator::LinearOperator(const ScalarExpression& expression) : Algebra(Value(expression)) {}
inline LinearOperator Matrix::compose(const Matrix& right) const {
  return LinearOperator(then("matmul", {detail::describe("matrix", {right})}));
}
inline LinearOperator Matrix::centered(const std::optional<at::Tensor>& reference_mean) const {
  return LinearOperator(then("centered", {reference_mean}));
}

#define TORCHPAIRWISE_OPERATOR(symbol, name, reflected)                                    \
  inline ScalarExpression operator symbol(const ScalarExpression& a, const Operand& b) {   \
    return ScalarExpression(detail::describe(name, {a, b}));                               \
  }                                                                                        \
  inline ScalarExpression operator symbol(const Scalar& a, const ScalarExpression& b) {    \
    return ScalarExpression(detail::describe(reflected, {b, a}));                          \
  }
TORCHPAIRWISE_OPERATOR(+, "__add__", "__radd__") TORCHPAIRWISE_OPERATOR(-, "__sub__", "__rsub__")
TORCHPAIRWISE_OPERATOR(*, "__mul__", "__mul__") TORCHPAIRWISE_OPERATOR(/, "__truediv__", "__rtruediv__")
TORCHPAIRWISE_OPERATOR(<, "__lt__", "__gt__") TORCHPAIRWISE_OPERATOR(<=, "__le__", "__ge__")
TORCHPAIRWISE_OPERATOR(>, "__gt__", "__lt__") TORCHPAIRWISE_OPERATOR(>=, "__ge__", "__le__")
#undef TORCHPAIRWISE_OPERATOR

inline LinearOperator operator+(const LinearOperator& a, const LinearOperator& b) {
  return LinearOperator(detail::describe("__add__", {a, b}));
}
inline LinearOperator operator-(const LinearOperator& a, const LinearOperator& b) { return a + -b; }
inline LinearOperator operator*(const LinearOperator& a, const Scalar& b) { return a.scale(b); }
inline LinearOperator operator*(const Scalar& a, const LinearOperator& b) { return b.scale(a); }

// The matrix of a metric between x [..., N, D] and y [..., M, D], or x itself.
inline ScalarExpression pairwise(const at::Tensor& x, const std::optional<at::Tensor>& y = {},
                                 const std::string& metric = "euclidean", const PairwiseOptions& options = {}) {
  return ScalarExpression(detail::describe("pairwise", {x, y, metric}, options.keywords()));
}

// The same for a similarity: here "cosine" and "bhattacharyya" are not the distances.
inline ScalarExpression kernel(const at::Tensor& x, const std::optional<at::Tensor>& y = {},
                               const std::string& name = "rbf", const PairwiseOptions& options = {}) {
  return ScalarExpression(detail::describe("kernel", {x, y, name}, options.keywords()));
}

inline ScalarExpression matrix(const at::Tensor& values, const PairwiseOptions& options = {}) {
  return ScalarExpression(detail::describe("matrix", {values}, options.keywords()));
}

inline ScalarExpression eye_like(const Matrix& like) { return ScalarExpression(detail::describe("eye_like", {like})); }

inline ScalarExpression diag_embed(const at::Tensor& values) {
  return ScalarExpression(detail::describe("diag_embed", {values}));
}

inline LinearOperator aslinearoperator(const Matrix& matrix) {
  return LinearOperator(detail::describe("matrix", {matrix}));
}

}  // namespace torchpairwise::streaming
