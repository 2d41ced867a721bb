// The library for applications without Python. It checks shapes, launches plans and joins them to autograd;
// every formula, derivative and solver comes from the generated table.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#define TORCHPAIRWISE_LACKS(...) \
  C10_THROW_ERROR(NotImplementedError, c10::str("the torchpairwise library without Python lacks ", __VA_ARGS__))

namespace torchpairwise::runtime {

using at::Tensor;
using c10::IValue;
using Tensors = std::vector<Tensor>;

// A dict of the table, or one of its values.
struct Record {
  IValue value;

  Record(IValue given) : value(std::move(given)) {}
  operator const IValue&() const { return value; }
  const IValue* operator->() const { return &value; }
  bool has(const std::string& key) const { return value.toGenericDict().contains(key); }
  Record operator[](const std::string& key) const { return value.toGenericDict().at(key); }
};

inline c10::ArrayRef<IValue> items(const IValue& tuple) { return tuple.toTupleRef().elements(); }

const Record& table();

// The keywords of a call. Each is taken once, and what nothing takes is an error.
struct Keywords {
  std::map<std::string, IValue> given;

  IValue take(const std::string& name, IValue otherwise = {}) {
    auto found = given.extract(name);
    return found && !found.mapped().isNone() ? found.mapped() : otherwise;
  }
  void finish(const std::string& function) const {
    for (const auto& [name, value] : given) {
      TORCH_CHECK_TYPE(value.isNone(), function, " has no option '", name, "' in the library without Python");
    }
  }
};

// recipes.cpp

using Product = std::function<Tensor(const Tensor&)>;
Tensors follow(const IValue& recipe, std::vector<IValue> inputs, c10::ArrayRef<Product> callbacks = {});

// plans.cpp

constexpr int64_t kRow = 1, kColumn = 2, kPair = 3;

// Runs a program in float32 or float64, with first gradients.
Tensors evaluate(const Record& program, Tensors tensors, at::ScalarType arithmetic, int64_t k = 0);
void check_tensor(const Tensor& tensor, const std::string& name);
void check_first_order();

inline at::ScalarType floating(at::ScalarType dtype) {
  return c10::isFloatingType(dtype) ? dtype : c10::get_default_dtype_as_scalartype();
}
inline at::ScalarType arithmetic(at::ScalarType dtype) { return dtype == at::kDouble ? at::kDouble : at::kFloat; }
inline std::string name_of(at::ScalarType dtype) {
  return dtype == at::kBool ? "bool" : dtype == at::kLong ? "int64" : dtype == at::kDouble ? "float64" : "float32";
}

// metrics.cpp

// The entries of a metric between two collections.
struct Entries {
  Record programs;
  Tensors operands;
  at::DimVector shape;
  at::ScalarType dtype;
  bool is_transposed = false;

  Entries transposed() const;
  Tensors run(const std::string& consumer, at::ScalarType dtype, Tensors before = {}, const Tensors& after = {},
              int64_t k = 0) const;
  Tensor logsumexp() const;
  std::pair<Tensor, Tensor> best(int64_t k, bool largest, bool exclude_self) const;
};

// `argument` is "metric", "kernel" or "operator". With a `role`, a metric of any other is refused.
Record find_metric(const std::string& name, const std::string& argument, const std::string& role = "");
Entries bind(const Record& metric, Tensor x1, Tensor x2, Keywords options);
Tensor compare(const Record& metric, Tensor x1, Tensor x2, const std::string& mode, Keywords options);

// matrices.cpp

// A linear map. Its products take values [..., M, Q] whose dtype is that of the result.
struct Matrix {
  at::DimVector shape;
  at::ScalarType dtype;
  Product times, transposed_times;
  std::optional<Entries> entries;
  bool requires_grad = false;

  static Matrix of(const Entries& entries);
  static Matrix of(const Tensor& dense);
  int64_t rows() const { return shape[shape.size() - 2]; }
  int64_t columns() const { return shape.back(); }

  Matrix transposed() const;
  Matrix detached() const;
  Matrix scaled(const Tensor& factor) const;
  Matrix plus(const Matrix& other) const;
  Matrix plus_diagonal(const Tensor& values) const;
  Matrix composed(const Matrix& right) const;
  Tensor matmul(const Tensor& values) const;
};

// A vector [length] or matrices [..., length, Q], as matrices.
Tensor as_columns(const Tensor& values, int64_t length, const std::string& name);
at::DimVector with_batch_of(at::IntArrayRef a, at::IntArrayRef b, int64_t rows, int64_t columns);

// solvers.cpp

Tensors cg(const Matrix& matrix, const Tensor& b, const std::optional<Matrix>& preconditioner, Keywords options);
Tensors lsqr(const Matrix& matrix, const Tensor& b, Keywords options);

// replay.cpp

IValue replay(const IValue& steps);

}  // namespace torchpairwise::runtime
