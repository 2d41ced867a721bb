// Descriptions of calls, and the two functions that hand them to the dispatcher. Nothing here is public.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace torchpairwise::detail {

struct Step;

// A constant, or the result of a step.
struct Value {
  c10::IValue constant;
  std::shared_ptr<const Step> step;

  template <class T>
    requires std::constructible_from<c10::IValue, const T&>
  Value(const T& given) : constant(given) {}

  template <std::derived_from<Value> T>
  Value(const std::optional<T>& given) : Value(given ? Value(*given) : Value(std::nullopt)) {}
};

using Arguments = std::vector<Value>;
// One that is None is left out, so that each default is written once, in Python.
using Keywords = std::vector<std::pair<const char*, Value>>;

// A call that is made only when something runs it.
Value describe(const char* name, Arguments arguments, Keywords keywords = {});

c10::IValue run(const Value& described);

// Calls a public operator, with a value for every argument of its schema.
std::vector<c10::IValue> call(const char* name, const char* overload, std::vector<c10::IValue> arguments);

// A struct or tuple from the tensors in `fields`.
template <class Result, std::size_t Count, class Fields>
Result unpack(const Fields& fields) {
  TORCH_CHECK(fields.size() == Count, "torchpairwise was upgraded since this code was built; rebuild it");
  return [&]<std::size_t... Place>(std::index_sequence<Place...>) {
    return Result{fields[Place].toTensor()...};
  }(std::make_index_sequence<Count>());
}

}  // namespace torchpairwise::detail
