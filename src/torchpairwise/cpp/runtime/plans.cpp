// Runs the plan that suits a call, and the steps of its gradient.
#include <ATen/ExpandUtils.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros_like.h>
#include <sys/mman.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/stable/c/shim.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "generated.h"
#include "runtime.h"

namespace torchpairwise::runtime {
namespace {

constexpr size_t kHugePage = 2 << 20;

// The plans for the best instruction set that both the library and the processor have.
const plan* native_plans() {
  const std::string capability = at::get_cpu_capability();
  const plan* first = torchpairwise_plans;
  for (const IValue& given : items(table()["instruction sets"])) {
    const std::string& name = given.toStringRef();
    if (capability == "AVX512" || (name != "avx512" && (name != "avx2" || capability == "AVX2"))) return first;
    first += table()["plans"]->toInt();
  }
  TORCHPAIRWISE_LACKS("kernels for this processor; build it again with baseline among --instruction-sets");
}

struct Space {
  int64_t axes;
  std::optional<int64_t> feature;
  Space(const IValue& pair) : axes(items(pair)[0].toInt()), feature(items(pair)[1].toOptional<int64_t>()) {}
};

// A call's sizes, and each operand's strides along them. The kernels trust these, so they are all checked.
struct Layout {
  int64_t rows = -1, columns = -1, pairs = -1;
  std::vector<int64_t> features, strides;
  at::DimVector batch;
  std::vector<Tensor> operands;
  std::vector<int64_t> batch_ranks;

  Layout(const Record& program, const Tensors& tensors) : operands(tensors) {
    const std::string kind = program["pairs"]->toStringRef();
    const auto spaces = items(program["operands"]);
    TORCH_INTERNAL_ASSERT(spaces.size() == tensors.size());
    for (size_t place = 0; place < tensors.size(); place++) {
      add(operands[place], spaces[place], kind == "listed" || kind == "condensed");
    }
    if (kind == "symmetric" || kind == "condensed") agree(columns, rows);
    if (kind == "condensed") agree(pairs, rows * (rows - 1) / 2);
    for (int64_t* size : {&rows, &columns, &pairs}) *size = std::abs(*size);
    for (int64_t& size : features) size = std::abs(size);
  }

  static void agree(int64_t& known, int64_t found) {
    TORCH_CHECK_VALUE(known < 0 || known == found, "the tensors disagree on a size: ", known, " and ", found);
    known = found;
  }

  void add(Tensor& tensor, Space space, bool flat_pairs) {
    int64_t dim = tensor.dim(), row_stride = 0, column_stride = 0;
    const auto take = [&](int64_t& size) {
      TORCH_INTERNAL_ASSERT(dim > 0);
      agree(size, tensor.size(--dim));
      return tensor.stride(dim);
    };
    if (space.feature) {
      if (tensor.size(-1) > 1 && tensor.stride(-1) != 1) tensor = tensor.contiguous();
      features.resize(std::max<size_t>(features.size(), *space.feature + 1), -1);
      take(features[*space.feature]);
    }
    if (space.axes == kPair && flat_pairs) {
      row_stride = take(pairs);
    } else {
      if (space.axes & kColumn) column_stride = take(columns);
      if (space.axes & kRow) row_stride = take(rows);
    }
    strides.insert(strides.end(), {row_stride, column_stride});
    batch = at::infer_size_dimvector(batch, tensor.sizes().slice(0, dim));
    batch_ranks.push_back(dim);
  }

  // The `sizes` argument of a plan.
  std::vector<int64_t> sizes(int64_t k) const {
    const int64_t rank = std::ssize(batch);
    std::vector<int64_t> all = {at::get_num_threads(), rows, columns, pairs, k, rank};
    all.insert(all.end(), features.begin(), features.end());
    all.insert(all.end(), strides.begin(), strides.end());
    for (int64_t dim = 0; dim < rank; dim++) {
      all.push_back(batch[dim]);
      for (size_t place = 0; place < operands.size(); place++) {
        const int64_t own = dim - (rank - batch_ranks[place]);
        all.push_back(own >= 0 && operands[place].size(own) > 1 ? operands[place].stride(own) : 0);
      }
    }
    return all;
  }

  // Whether this call is in a `Span` of sdk/kernels.py, which follows the plan's number.
  bool is_served_by(c10::ArrayRef<IValue> span) const {
    const auto within = [](int64_t size, const IValue& limit) { return !limit.toInt() || size <= limit.toInt(); };
    const int64_t first = features.empty() ? 0 : features[0];
    return first >= span[1].toInt() && within(first, span[2]) && std::min(rows, columns) >= span[4].toInt() &&
           std::ranges::all_of(features, [&](int64_t size) { return within(size, span[3]); });
  }
};

Tensor allocate(at::IntArrayRef shape, at::ScalarType dtype) {
  Tensor tensor = at::empty(shape, dtype);
  // Page faults would otherwise take longer than the arithmetic.
  if (tensor.nbytes() >= 2 * kHugePage) {
    const uintptr_t page = getpagesize(), begin = reinterpret_cast<uintptr_t>(tensor.data_ptr());
    const uintptr_t first = (begin + page - 1) & -page;
    madvise(reinterpret_cast<void*>(first), (begin + tensor.nbytes() - first) & -page, MADV_HUGEPAGE);
  }
  return tensor;
}

Tensors allocate_results(const Record& program, const Layout& layout, at::ScalarType dtype, int64_t k) {
  const int64_t keep = program["keep"]->toInt();
  const std::string pairs = program["pairs"]->toStringRef();
  at::DimVector shape = layout.batch;
  if (keep == kPair && (pairs == "listed" || pairs == "condensed")) {
    shape.push_back(layout.pairs);
  } else {
    if (keep & kRow) shape.push_back(layout.rows);
    if (keep & kColumn) shape.push_back(layout.columns);
  }
  if (k) {
    TORCH_CHECK_VALUE(layout.columns < int64_t{1} << 32, "topk takes fewer than 2^32 candidates");
    shape.push_back(k);
    return {allocate(shape, dtype), allocate(shape, at::kLong)};
  }
  Tensors results;
  for (const IValue& feature : items(program["outputs"])) {
    at::DimVector own = shape;
    if (!feature.isNone()) own.push_back(layout.features[feature.toInt()]);
    results.push_back(allocate(own, program["sums in place"]->toBool() ? at::kDouble : dtype));
  }
  return results;
}

Tensors launch(const Record& program, const Tensors& tensors, at::ScalarType dtype, int64_t k) {
  static const plan* const plans = native_plans();
  const Layout layout(program, tensors);
  const auto spans = items(program[name_of(dtype)]);
  const auto span = std::ranges::find_if(spans, [&](const IValue& s) { return layout.is_served_by(items(s)); });
  const plan& chosen = plans[items(*span)[0].toInt()];

  Tensors results = allocate_results(program, layout, dtype, k);
  std::vector<void*> data;
  for (const Tensor& operand : layout.operands) data.push_back(const_cast<void*>(operand.const_data_ptr()));
  for (const Tensor& result : results) data.push_back(result.data_ptr());
  const std::vector<int64_t> sizes = layout.sizes(k);
  const Tensor workspace = at::empty({chosen.workspace(sizes.data())}, at::kByte);
  int64_t status = 0;
  do {
    status = chosen.run(sizes.data(), data.data(), nullptr, workspace.data_ptr(),
                        reinterpret_cast<void*>(torch_parallel_for), int64_t{1} << 60, status);
  } while (status > 0);
  TORCH_CHECK_VALUE(status == 0, chosen.messages[-1 - status]);
  if (!k) {
    for (Tensor& result : results) result = result.to(dtype);
  }
  return results;
}

using torch::autograd::AutogradContext;

struct Evaluate : torch::autograd::Function<Evaluate> {
  static Tensors forward(AutogradContext* ctx, at::TensorList tensors, const Record& program) {
    Tensors saved = tensors.vec();
    const Tensors results = launch(program, saved, saved.back().scalar_type(), 0);
    if (program["reduction"]->toStringRef() == "exponential") {
      saved.push_back(results[0]);
      ctx->mark_non_differentiable({results[0]});
    }
    ctx->save_for_backward(saved);
    ctx->saved_data["program"] = program.value;
    return results;
  }

  // The steps read and extend one list: the saved tensors, the incoming gradients, then each step's results.
  static Tensors backward(AutogradContext* ctx, Tensors incoming) {
    check_first_order();
    const Record program = ctx->saved_data["program"];
    const auto spaces = items(program["operands"]), steps = items(program["steps"]);
    const at::ScalarType dtype = incoming.back().scalar_type();
    Tensors list = ctx->get_saved_variables(), gradients(spaces.size() + 1);
    const size_t shifts = list.size() - spaces.size();
    for (size_t place = shifts; place < incoming.size(); place++) list.push_back(incoming[place].resolve_neg());

    // For each place in the list, the step that fills it. A step runs only when something reads it.
    std::vector<std::pair<const IValue*, size_t>> sources(list.size());
    for (const IValue& step : steps) {
      sources.insert(sources.end(), items(items(step)[2]).size(), {&step, sources.size()});
    }
    list.resize(sources.size());
    const std::function<Tensor(size_t)> read = [&](size_t place) {
      if (!list[place].defined()) {
        const auto [step, first] = sources[place];
        Tensors inputs;
        for (const IValue& input : items(items(*step)[1])) inputs.push_back(read(input.toInt()));
        std::ranges::copy(launch(items(*step)[0], inputs, dtype, 0), list.begin() + first);
      }
      return list[place];
    };

    for (size_t place = 0; place < sources.size(); place++) {
      const auto [step, first] = sources[place];
      const auto target = step ? items(items(*step)[2])[place - first].toOptional<int64_t>() : std::nullopt;
      if (!target || !ctx->needs_input_grad(*target)) continue;
      const Space space = spaces[*target];
      Tensor part = space.axes ? read(place) : read(place).sum(space.feature ? -2 : -1);
      part = part.sum_to_size(list[*target].sizes());
      gradients[*target] = gradients[*target].defined() ? gradients[*target].add(part) : part;
    }
    for (size_t place = 0; place < spaces.size(); place++) {
      if (ctx->needs_input_grad(place) && !gradients[place].defined()) gradients[place] = at::zeros_like(list[place]);
    }
    return gradients;
  }
};

}  // namespace

void check_tensor(const Tensor& tensor, const std::string& name) {
  TORCH_CHECK_TYPE(tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_complex() &&
                       !tensor.is_nested() && !tensor.is_quantized(),
                   name, " must be a dense tensor of real numbers");
  if (!tensor.is_cpu()) TORCHPAIRWISE_LACKS("kernels for ", tensor.device(), "; move ", name, " to the CPU");
}

void check_first_order() {
  if (at::GradMode::is_enabled()) TORCHPAIRWISE_LACKS("second derivatives; leave out create_graph");
}

Tensors evaluate(const Record& program, Tensors tensors, at::ScalarType arithmetic, int64_t k) {
  const size_t indices = program["pairs"]->toStringRef() == "listed" ? 2 : 0;
  for (size_t place = indices; place < tensors.size(); place++) {
    tensors[place] = tensors[place].to(arithmetic).resolve_neg();
  }
  return k ? launch(program, tensors, arithmetic, k) : Evaluate::apply(at::TensorList(tensors), program);
}

}  // namespace torchpairwise::runtime
