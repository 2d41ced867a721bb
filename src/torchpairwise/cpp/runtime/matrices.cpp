// Matrices known by their products, which is all that the solvers need.
#include <ATen/ExpandUtils.h>

#include <algorithm>

#include "runtime.h"

namespace torchpairwise::runtime {
namespace {

Product product_of(Entries entries) {
  return [entries = std::move(entries)](const Tensor& values) {
    const at::ScalarType dtype = c10::promoteTypes(entries.dtype, values.scalar_type());
    const Tensor product = values.size(-1) == 1
                               ? entries.run("vector product", dtype, {}, {values.squeeze(-1)})[0].unsqueeze(-1)
                               : entries.run("matrix product", dtype, {}, {values})[0];
    return product.to(values.scalar_type());
  };
}

// A matrix whose two products each come from the same one of `a` and `b`.
template <class Rule>
Matrix joined(const Matrix& a, const Matrix& b, at::DimVector shape, Rule rule) {
  return {std::move(shape), c10::promoteTypes(a.dtype, b.dtype), rule(a.times, b.times, false),
          rule(a.transposed_times, b.transposed_times, true), std::nullopt, a.requires_grad || b.requires_grad};
}

// The diagonal matrix of `values [..., size]`, or of one value, in the place of a matrix like `like`.
Matrix diagonal_of(const Tensor& values, int64_t size, const Matrix& like) {
  const Product times = [column = values.unsqueeze(-1)](const Tensor& x) { return x.mul(column).to(x.scalar_type()); };
  at::DimVector shape(values.sizes().slice(0, std::max<int64_t>(values.dim() - 1, 0)));
  shape.append({size, size});
  const at::ScalarType dtype = values.dim() ? c10::promoteTypes(like.dtype, values.scalar_type()) : like.dtype;
  return {shape, dtype, times, times, std::nullopt, values.requires_grad()};
}

}  // namespace

at::DimVector with_batch_of(at::IntArrayRef a, at::IntArrayRef b, int64_t rows, int64_t columns) {
  at::DimVector shape = at::infer_size_dimvector(a.slice(0, a.size() - 2), b.slice(0, b.size() - 2));
  shape.append({rows, columns});
  return shape;
}

Tensor as_columns(const Tensor& values, int64_t length, const std::string& name) {
  check_tensor(values, name);
  TORCH_CHECK_VALUE(values.dim() && values.size(values.dim() == 1 ? 0 : -2) == length, name, " must be [", length,
                    "] or [..., ", length, ", Q], got ", values.sizes());
  return values.dim() == 1 ? values.unsqueeze(-1) : values;
}

Matrix Matrix::of(const Entries& entries) {
  return {entries.shape, entries.dtype, product_of(entries), product_of(entries.transposed()), entries,
          std::ranges::any_of(entries.operands, &Tensor::requires_grad)};
}

Matrix Matrix::of(const Tensor& dense) {
  check_tensor(dense, "matrix");
  TORCH_CHECK_VALUE(dense.dim() >= 2, "matrix must be [..., N, M], got ", dense.sizes());
  const auto product = [](const Tensor& held) {
    return [held](const Tensor& x) { return held.to(x.scalar_type()).matmul(x); };
  };
  return {at::DimVector(dense.sizes()), floating(dense.scalar_type()), product(dense), product(dense.mT()),
          std::nullopt, dense.requires_grad()};
}

Matrix Matrix::transposed() const {
  if (entries) return of(entries->transposed());
  return {with_batch_of(shape, shape, columns(), rows()), dtype, transposed_times, times, std::nullopt, requires_grad};
}

Matrix Matrix::detached() const {
  if (!entries) TORCHPAIRWISE_LACKS("detach for this kind of matrix; detach its parts");
  Entries copy = *entries;
  for (Tensor& operand : copy.operands) operand = operand.detach();
  return of(copy);
}

Matrix Matrix::scaled(const Tensor& factor) const {
  TORCH_CHECK_TYPE(factor.dim() == 0, "a factor must be a number or a 0-d tensor, got shape ", factor.sizes());
  return diagonal_of(factor, rows(), *this).composed(*this);
}

Matrix Matrix::plus(const Matrix& other) const {
  TORCH_CHECK_VALUE(rows() == other.rows() && columns() == other.columns(), "cannot add matrices of shapes ",
                    at::IntArrayRef(shape), " and ", at::IntArrayRef(other.shape));
  return joined(*this, other, with_batch_of(shape, other.shape, rows(), columns()), [](Product a, Product b, bool) {
    return [=](const Tensor& x) { return a(x).add(b(x)); };
  });
}

Matrix Matrix::plus_diagonal(const Tensor& values) const {
  return plus(diagonal_of(values, values.dim() ? values.size(-1) : rows(), *this));
}

Matrix Matrix::composed(const Matrix& right) const {
  TORCH_CHECK_VALUE(columns() == right.rows(), "cannot multiply matrices of shapes ", at::IntArrayRef(shape), " and ",
                    at::IntArrayRef(right.shape));
  const at::DimVector whole = with_batch_of(shape, right.shape, rows(), right.columns());
  return joined(*this, right, whole, [](Product a, Product b, bool is_transposed) {
    return [=](const Tensor& x) { return is_transposed ? b(a(x)) : a(b(x)); };
  });
}

Tensor Matrix::matmul(const Tensor& values) const {
  const Tensor given = as_columns(values, columns(), "values");
  const at::ScalarType result = c10::promoteTypes(dtype, values.scalar_type());
  const Tensor product = times(given.to(arithmetic(result))).to(result);
  return values.dim() == 1 ? product.squeeze(-1) : product;
}

}  // namespace torchpairwise::runtime
