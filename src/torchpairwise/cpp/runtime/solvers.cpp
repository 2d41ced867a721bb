// Hands a matrix's products to the recipe of a solver, and gives its solution a gradient.
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/where.h>
#include <torch/csrc/autograd/custom_function.h>

#include <cmath>

#include "runtime.h"

namespace torchpairwise::runtime {
namespace {

double take_nonnegative(Keywords& options, const std::string& name, double otherwise) {
  const double value = options.take(name, otherwise).toScalar().toDouble();
  TORCH_CHECK_VALUE(value >= 0 && std::isfinite(value), name, " must be finite and at least 0, got ", value);
  return value;
}

// The results of the driver's `iterate`.
struct Outcome {
  Tensor solution, residual, error, tolerance, iterations, status;
};

struct Solver {
  std::string method;
  std::optional<double> rtol;
  double atol;
  int64_t max_iter;
  bool check, differentiable;
  IValue initial;
  std::optional<Matrix> preconditioner;

  Solver(const std::string& name, Keywords options) : method(name) {
    if (!options.given["rtol"].isNone()) rtol = take_nonnegative(options, "rtol", 0);
    atol = take_nonnegative(options, "atol", 0);
    max_iter = options.take("max_iter", table()[name]["max_iter"]).toInt();
    TORCH_CHECK_VALUE(max_iter >= 0, "max_iter must be at least 0, got ", max_iter);
    check = options.take("check", true).toBool();
    differentiable = options.take("differentiable", true).toBool() && at::GradMode::is_enabled();
    initial = options.take("initial");
    options.finish(name);
  }

  // `b` has the working dtype and all batch axes.
  Outcome run(const Matrix& matrix, const Tensor& b, bool is_vector = false) const {
    const at::NoGradGuard no_gradients;
    const auto in = [](const Product& product, at::ScalarType dtype) -> Product {
      return [&product, dtype](const Tensor& x) { return product(x.to(dtype)).to(at::kDouble); };
    };
    const Product unchanged = [](const Tensor& x) { return x; };
    const Product products[] = {in(matrix.times, b.scalar_type()), in(matrix.transposed_times, b.scalar_type()),
                                preconditioner ? preconditioner->times : unchanged, matrix.times,
                                matrix.transposed_times};
    IValue start;
    if (!initial.isNone()) {
      const Tensor& given = initial.toTensor();
      check_tensor(given, "initial");
      const at::DimVector shape = with_batch_of(b.sizes(), b.sizes(), matrix.columns(), b.size(-1));
      start = (is_vector || given.dim() == 1 ? given.unsqueeze(-1) : given).expand(shape);
    }
    const std::string key = name_of(b.scalar_type()) + (rtol ? " rtol" : "") + (start.isNone() ? "" : " initial");
    const Tensors found = follow(table()[method][key],
                                 {b.to(at::kDouble), start, at::scalar_tensor(rtol.value_or(0), at::kDouble),
                                  at::scalar_tensor(atol, at::kDouble), at::scalar_tensor(max_iter, at::kLong)},
                                 products);
    // STALLED is the last status of every solver.
    const int64_t last = std::ssize(items(table()[method]["failures"])) - 1;
    return {found[0].to(b.scalar_type()), found[1], found[2], found[3], found[4], found[5].clamp_max(last)};
  }

  // The message for the first failure, or nothing.
  std::string failure(const Outcome& outcome) const {
    const Tensor failed = outcome.status.ne(0);
    if (!failed.any().is_nonzero()) return "";
    const auto first = [&](const Tensor& values) { return values.masked_select(failed)[0].item(); };
    return c10::str(method, " did not converge after ", first(outcome.iterations), " iterations, with residual ",
                    first(outcome.error), " against a tolerance of ", first(outcome.tolerance), ": ",
                    items(table()[method]["failures"])[first(outcome.status).toLong()].toStringRef());
  }

  Tensors present(const Outcome& outcome, const Tensor& solution, bool is_vector, Tensors fields) const {
    const std::string message = failure(outcome);
    TORCH_CHECK(!check || message.empty(), message);
    fields.insert(fields.end(), {outcome.error, outcome.iterations, outcome.status.eq(0), outcome.status});
    for (Tensor& field : fields) field = field.squeeze(-2);
    fields.insert(fields.begin(), solution);
    for (Tensor& field : fields) field = is_vector ? field.squeeze(-1) : field;
    return fields;
  }
};

// The solves of a backward pass, with a symmetric positive definite matrix.
struct Inverse : torch::CustomClassHolder {
  Matrix matrix;
  Solver solver;

  Inverse(Matrix held, Solver settings) : matrix(std::move(held)), solver(std::move(settings)) {
    // `atol` is in the units of b, and so says nothing about these.
    solver.method = "cg", solver.atol = 0, solver.initial = {};
    if (solver.rtol == 0) solver.rtol.reset();
  }

  Tensor times(const Tensor& values) const {
    // A gradient that is not finite flows on, as it does everywhere else.
    const Tensor is_finite = values.isfinite().all(-2, true);
    const Outcome outcome = solver.run(matrix, at::where(is_finite, values, 0));
    if (const std::string message = solver.failure(outcome); !message.empty()) {
      TORCH_CHECK(!solver.check, "the gradient of ", message);
      TORCH_WARN("the gradient of ", message);
    }
    return at::where(is_finite, outcome.solution, NAN);
  }
};

// The solution, as if it moved by the inverse times any change of the `defect` that it leaves.
struct Implicit : torch::autograd::Function<Implicit> {
  static Tensor forward(torch::autograd::AutogradContext* ctx, const Tensor& /*defect*/, const Tensor& solution,
                        const IValue& inverse) {
    ctx->saved_data["inverse"] = inverse;
    return solution.clone();
  }

  static Tensors backward(torch::autograd::AutogradContext* ctx, Tensors incoming) {
    check_first_order();
    return {static_cast<const Inverse&>(*ctx->saved_data["inverse"].toCapsule()).times(incoming[0]), {}, {}};
  }
};

Tensor with_gradient(const Tensor& solution, const Tensor& defect, const Matrix& matrix, const Solver& solver) {
  return Implicit::apply(defect, solution, IValue::make_capsule(c10::make_intrusive<Inverse>(matrix, solver)));
}

Tensor right_hand_sides(const Matrix& matrix, const Tensor& b) {
  const Tensor columns = as_columns(b, matrix.rows(), "b");
  return columns.to(arithmetic(c10::promoteTypes(matrix.dtype, b.scalar_type())))
      .expand(with_batch_of(matrix.shape, columns.sizes(), matrix.rows(), columns.size(-1)));
}

// The matrix above damp·I, which turns the penalty into more equations.
Matrix damped(const Matrix& matrix, double damp) {
  const int64_t rows = matrix.rows();
  return {with_batch_of(matrix.shape, matrix.shape, rows + matrix.columns(), matrix.columns()), matrix.dtype,
          [=](const Tensor& x) { return at::cat({matrix.times(x), x.mul(damp)}, -2); },
          [=](const Tensor& x) { return matrix.transposed_times(x.slice(-2, 0, rows)).add(x.slice(-2, rows), damp); },
          std::nullopt, matrix.requires_grad};
}

}  // namespace

Tensors cg(const Matrix& matrix, const Tensor& b, const std::optional<Matrix>& preconditioner, Keywords options) {
  TORCH_CHECK_VALUE(matrix.rows() == matrix.columns(), "A must be square, got shape ", at::IntArrayRef(matrix.shape));
  if (preconditioner) {
    TORCH_CHECK_VALUE(preconditioner->rows() == matrix.rows() && preconditioner->columns() == matrix.rows(),
                      "preconditioner must have A's shape, ", at::IntArrayRef(matrix.shape), "; got ",
                      at::IntArrayRef(preconditioner->shape));
  }
  Solver solver("cg", std::move(options));
  solver.preconditioner = preconditioner;
  const Tensor columns = right_hand_sides(matrix, b);
  const Outcome outcome = solver.run(matrix, columns, b.dim() == 1);
  Tensor x = outcome.solution;
  if (solver.differentiable && (matrix.requires_grad || b.requires_grad())) {
    x = with_gradient(x, columns.sub(matrix.times(x)), matrix.transposed(), solver);
  }
  return solver.present(outcome, x, b.dim() == 1, {});
}

Tensors lsqr(const Matrix& matrix, const Tensor& b, Keywords options) {
  const double damp = take_nonnegative(options, "damp", 0);
  const Solver solver("lsqr", std::move(options));
  const bool differentiable = solver.differentiable && (matrix.requires_grad || b.requires_grad());
  TORCH_CHECK_VALUE(!differentiable || damp > 0,
                    "the gradient of a least-squares solution needs damp > 0; pass damp, or differentiable=false");
  const Matrix stacked = damp ? damped(matrix, damp) : matrix;
  const Tensor columns = at::constant_pad_nd(right_hand_sides(matrix, b), {0, 0, 0, stacked.rows() - matrix.rows()});
  const Outcome outcome = solver.run(stacked, columns, b.dim() == 1);
  Tensor x = outcome.solution;
  if (differentiable) {
    const Tensor defect = stacked.transposed_times(columns.sub(stacked.times(x)));
    x = with_gradient(x, defect, stacked.transposed().composed(stacked), solver);
  }
  const Tensor residual_norm = at::linalg_vector_norm(outcome.residual.slice(-2, 0, matrix.rows()), 2, {-2}, true);
  return solver.present(outcome, x, b.dim() == 1, {residual_norm});
}

}  // namespace torchpairwise::runtime
