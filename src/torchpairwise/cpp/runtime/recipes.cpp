// Follows a recipe. sdk/recipes.py describes the instructions.
#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/scalar_tensor.h>

#include "runtime.h"

namespace torchpairwise::runtime {
namespace {

class Machine {
 public:
  Machine(std::vector<IValue> inputs, c10::ArrayRef<Product> callbacks)
      : registers_(std::move(inputs)), callbacks_(callbacks) {}

  Tensors results;

  // Gives the loop to repeat, or -1 after a return.
  int64_t run(const IValue& block) {
    for (const IValue& instruction : items(block)) {
      const auto fields = items(instruction), arguments = items(fields[3]);
      const int64_t target = fields[0].toInt();
      const std::string& name = fields[1].toStringRef();
      if (name == "if") return run(arguments[tensor(arguments[0]).is_nonzero() ? 1 : 2]);
      if (name == "loop") {
        int64_t next;
        do next = run(arguments[0]);
        while (next == target);
        return next;
      }
      if (name == "repeat") {
        const Tensors values = tensors(items(arguments[2]));
        for (size_t place = 0; place < values.size(); place++) set(items(arguments[1])[place].toInt(), values[place]);
        return arguments[0].toInt();
      }
      if (name == "return") {
        results = tensors(arguments);
        break;
      }
      TORCH_CHECK_VALUE(name != "raise", message(arguments));
      set(target, compute(name, fields[2].toStringRef(), arguments));
    }
    return -1;
  }

 private:
  std::vector<IValue> registers_;
  c10::ArrayRef<Product> callbacks_;

  void set(size_t place, IValue value) {
    if (place >= registers_.size()) registers_.resize(place + 1);
    registers_[place] = std::move(value);
  }

  Tensor tensor(const IValue& argument) const { return value(argument).toTensor(); }

  Tensors tensors(c10::ArrayRef<IValue> arguments) const {
    Tensors found;
    for (const IValue& argument : arguments) found.push_back(tensor(argument));
    return found;
  }

  IValue value(const IValue& argument) const {
    if (!argument.isTuple()) return argument;
    const auto parts = items(argument);
    if (parts.size() == 1) return registers_.at(parts[0].toInt());
    const std::string& kind = parts[0].toStringRef();
    if (kind == "cpu") return c10::Device(at::kCPU);
    if (kind == "number") return at::native::wrapped_scalar_tensor(parts[1].toScalar());
    if (kind == "tensors") return tensors(items(parts[1]));
    std::vector<int64_t> integers;
    for (const IValue& item : items(parts[1])) integers.push_back(value(item).toInt());
    return integers;
  }

  std::string message(c10::ArrayRef<IValue> parts) const {
    std::string text;
    for (const IValue& part : parts) text += part.isString() ? part.toStringRef() : c10::str(tensor(part).item());
    return text;
  }

  IValue compute(const std::string& name, const std::string& overload, c10::ArrayRef<IValue> arguments) const {
    if (name == "part") return items(value(arguments[0]))[arguments[1].toInt()];
    if (name == "callback") return callbacks_.at(arguments[0].toInt())(tensor(arguments[1]));
    if (name == "size") {
      const Tensor measured = tensor(arguments[0]);
      return at::scalar_tensor(arguments[1].isNone() ? measured.numel() : measured.size(arguments[1].toInt()),
                               at::kLong);
    }
    std::vector<IValue> stack;
    for (const IValue& argument : arguments) stack.push_back(value(argument));
    c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str()).callBoxed(stack);
    return stack.size() == 1 ? stack[0] : IValue(c10::ivalue::Tuple::create(std::move(stack)));
  }
};

}  // namespace

Tensors follow(const IValue& recipe, std::vector<IValue> inputs, c10::ArrayRef<Product> callbacks) {
  Machine machine(std::move(inputs), callbacks);
  machine.run(recipe);
  return std::move(machine.results);
}

}  // namespace torchpairwise::runtime
