#include <ATen/core/dispatch/Dispatcher.h>
#include <torchpairwise/call.h>

#include <algorithm>
#include <unordered_map>

namespace torchpairwise::detail {

struct Step {
  const char* name;
  Arguments arguments;
  Keywords keywords;
  int depth;
};

namespace {

using c10::IValue;

// Listing and freeing a chain of steps both recurse along it.
constexpr int kDeepest = 4096;

int depth_of(const Value& value) { return value.step ? value.step->depth : 0; }

IValue tuple(std::vector<IValue> items) { return c10::ivalue::Tuple::create(std::move(items)); }

// The steps in the order that `_replay` takes them, each once however often it is used.
struct Listing {
  std::vector<IValue> steps;
  std::unordered_map<const Step*, int64_t> places;

  IValue add(const Value& value) {
    const Step* step = value.step.get();
    if (!step) {
      const bool is_undefined = value.constant.isTensor() && !value.constant.toTensor().defined();
      return is_undefined ? IValue() : value.constant;
    }
    if (!places.contains(step)) {
      std::vector<IValue> arguments, keywords;
      for (const Value& argument : step->arguments) arguments.push_back(add(argument));
      for (const auto& [name, given] : step->keywords) {
        if (IValue item = add(given); !item.isNone()) keywords.push_back(tuple({name, item}));
      }
      places[step] = static_cast<int64_t>(steps.size());
      steps.push_back(tuple({step->name, tuple(std::move(arguments)), tuple(std::move(keywords))}));
    }
    return tuple({places[step]});
  }
};

}  // namespace

Value describe(const char* name, Arguments arguments, Keywords keywords) {
  int depth = 0;
  for (const Value& argument : arguments) depth = std::max(depth, depth_of(argument));
  for (const auto& keyword : keywords) depth = std::max(depth, depth_of(keyword.second));
  TORCH_CHECK_VALUE(depth < kDeepest, "an expression may be at most ", kDeepest, " operations deep");
  Value result = std::nullopt;
  result.step = std::make_shared<const Step>(Step{name, std::move(arguments), std::move(keywords), depth + 1});
  return result;
}

IValue run(const Value& described) {
  Listing listing;
  listing.add(described);
  return call("_replay", "", {tuple(std::move(listing.steps))})[0];
}

std::vector<IValue> call(const char* name, const char* overload, std::vector<IValue> arguments) {
  const auto found = c10::Dispatcher::singleton().findSchema({std::string("torchpairwise::") + name, overload});
  TORCH_CHECK(found, "the operator torchpairwise::", name, " is not registered: import torchpairwise before the ",
              "first call or, without Python, link the library that `torchpairwise sdk` builds");
  TORCH_CHECK(found->schema().arguments().size() == arguments.size(), "torchpairwise::", name,
              " has changed since this code was built; rebuild it");
  found->callBoxed(arguments);
  return arguments;
}

}  // namespace torchpairwise::detail
