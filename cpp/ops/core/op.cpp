#include "ops/core/op.h"

#include <algorithm>
#include <map>

#include "ir/constants.h"
#include "support/limits.h"

namespace circleopt {
namespace {

struct Registry {
  OpDef builtins[256];  // codes run from -9 to 209
  std::map<std::string, OpDef, std::less<>> customs;

  OpDef& builtin(OpCode code) { return builtins[static_cast<uint8_t>(code)]; }
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

RegisterOps::RegisterOps(std::initializer_list<OpEntry> entries) {
  for (const OpEntry& entry : entries)
    (entry.code == OpCode::CUSTOM ? registry().customs[std::string(entry.custom_code)]
                                  : registry().builtin(entry.code)) = entry.def;
}

const OpDef* find_op_def(const OpInfo& op) {
  if (op.code != OpCode::CUSTOM) return registry().builtin(op.code).shape ? &registry().builtin(op.code) : nullptr;
  const auto found = registry().customs.find(op.custom_code);
  return found == registry().customs.end() ? nullptr : &found->second;
}

std::vector<std::string> kernel_names() {
  std::vector<std::string> names;
  for (const auto& [name, code] : enum_def("BuiltinOperator").values)
    if (registry().builtin(static_cast<OpCode>(code)).run) names.push_back(name);
  for (const auto& [name, def] : registry().customs)
    if (def.run) names.push_back("CUSTOM(" + name + ")");
  std::sort(names.begin(), names.end());
  return names;
}

void apply_shape_rule(const OpDef& def, Call& call) {
  call.cache = nullptr;
  call.read_changing_data = false;
  call.outputs_set = 0;
  def.shape(call);
  check(call.outputs_set >= call.outputs.size(), "it has ", call.outputs.size(), " outputs, but gives ",
        call.outputs_set);
  // Passes take every operand of such an operator for data, even one that its rule never looked at.
  if (!def.is(kElementwise) || call.outputs.empty()) return;
  const Shape& result = call.out().shape;
  const auto spreads = [](int64_t dim, int64_t over) { return dim == 1 || dims_fit(dim, over); };
  for (const Value* input : call.inputs) {
    if (!input) continue;
    const Shape& shape = input->shape;
    if (shape.size() > result.size() || !std::equal(shape.rbegin(), shape.rend(), result.rbegin(), spreads))
      fail("an operand of shape ", shape, " has no place in a result of shape ", result);
  }
}

void Call::set(size_t index, Shape shape, TensorType type) {
  check(static_cast<int64_t>(shape.size()) <= limits().rank, "its result has rank ", shape.size(),
        ", and the limit `rank` is ", limits().rank);
  element_count(shape);  // refuses an overflow
  // A list is not among a Value's elements, so a kernel that moves those would lose it.
  check(type != TensorType::VARIANT || (shape.empty() && (op.code == OpCode::CUSTOM || !op.callees.empty())),
        "it cannot give a VARIANT");
  out(index).shape = std::move(shape);
  out(index).type = type;
  outputs_set = std::max(outputs_set, index + 1);
}

const Value& Call::data(size_t index) {
  const Value& value = in(index);
  if (!value.has_data) throw NeedsData();
  read_changing_data |= !value.is_constant;
  return value;
}

std::vector<int64_t> Call::ints(size_t index) {
  const Value& value = data(index);
  check(is_integer(value.type), "operand ", index, " must hold integers, not ", value.type);
  return widen_ints(value.type, value.data, value.count());
}

int64_t Call::scalar(size_t index) {
  const std::vector<int64_t> values = ints(index);
  check(values.size() == 1, "operand ", index, " must have one element, not ", values.size());
  return values[0];
}

std::vector<int64_t> Call::dims(size_t index) {
  const Value& value = in(index);
  if (value.has_data) {
    std::vector<int64_t> values = ints(index);
    for (int64_t dim : values) check(!is_symbol(dim), "operand ", index, " holds the dimension ", dim);
    return values;
  }
  if (!value.tensor || !value.tensor->known_elements) throw NeedsData();
  return *value.tensor->known_elements;
}

const Value& Call::missing(size_t index) const { fail("operand ", index, " is missing"); }
Value& Call::missing_output(size_t index) const { fail("output ", index, " is missing"); }

}  // namespace circleopt
