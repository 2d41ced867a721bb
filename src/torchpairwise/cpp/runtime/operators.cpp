// Registers every schema of the Python package. An operator that was not built says so when it is called.
#include <torch/csrc/jit/frontend/function_schema_parser.h>
#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/library.h>

#include "generated.h"
#include "runtime.h"

namespace torchpairwise::runtime {

const Record& table() {
  // Never destroyed, since other static objects and threads may still call at exit.
  static const Record* const facts = new Record(torch::jit::unpickle(torchpairwise_table, torchpairwise_table_bytes));
  return *facts;
}

namespace {

IValue result_of(const c10::FunctionSchema& schema, c10::ArrayRef<IValue> arguments) {
  const std::string name = schema.name().substr(sizeof("torchpairwise::") - 1);
  if (name == "_replay") return replay(arguments[0]);
  const bool is_selector = name == "cdist" || name == "pdist";
  if (!is_selector && !table()["operator"].has(name)) TORCHPAIRWISE_LACKS(name);

  Keywords options;
  for (size_t place = 1; place < arguments.size(); place++) {
    // A parameter's tensor form comes later, and replaces its number.
    std::string keyword = schema.arguments()[place].name();
    if (keyword.ends_with("_tensor")) keyword.resize(keyword.size() - (sizeof("_tensor") - 1));
    if (!arguments[place].isNone()) options.given[keyword] = arguments[place];
  }
  const Record metric = is_selector ? find_metric(options.take("metric").toStringRef(), "metric", "distance")
                                    : find_metric(name, "operator");
  const Tensor x2 = options.take("x2", Tensor()).toTensor();
  return compare(metric, arguments[0].toTensor(), x2, name == "pdist" ? "condensed" : "all_pairs", std::move(options));
}

void boxed(const c10::OperatorHandle& op, std::vector<IValue>* stack) {
  const size_t count = op.schema().arguments().size();
  IValue result = result_of(op.schema(), c10::ArrayRef<IValue>(*stack).slice(stack->size() - count));
  stack->resize(stack->size() - count);
  stack->push_back(std::move(result));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(torchpairwise, library) {
  for (const IValue& text : items(table()["schemas"])) {
    c10::FunctionSchema schema = torch::jit::parseSchema(text.toStringRef());
    schema.setAliasAnalysis(c10::AliasAnalysisKind::FROM_SCHEMA);
    const std::string name = c10::toString(schema.operator_name());
    library.def(std::move(schema));
    library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::CompositeImplicitAutograd,
                                               torch::CppFunction::makeFromBoxedFunction<&boxed>()));
  }
}

}  // namespace torchpairwise::runtime
