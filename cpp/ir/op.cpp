#include "ir/op.h"

#include "ir/graph.h"

namespace circleopt {
namespace {

template <class T>
T option_of(const OpInfo& op, std::string_view name) {
  const OptionValue* value = op.options.find(name);
  if (!value) {
    const TableDef* table = table_of(op.code);
    const FieldDef* field = table ? table->find(name) : nullptr;
    if (!field) fail(op.name(), " has no option ", quote(name));
    value = &field->default_value;
  }
  if (std::holds_alternative<std::monostate>(*value)) return {};
  if (const T* typed = std::get_if<T>(value)) return *typed;
  fail("option ", name, " of ", op.name(), " has another type");
}

}  // namespace

std::string OpInfo::name() const {
  return code == OpCode::CUSTOM ? text("CUSTOM(", printable(custom_code), ")") : text(code);
}

int64_t OpInfo::int_option(std::string_view name) const { return option_of<int64_t>(*this, name); }
float OpInfo::float_option(std::string_view name) const { return option_of<float>(*this, name); }
std::string OpInfo::string_option(std::string_view name) const { return option_of<std::string>(*this, name); }
std::vector<int64_t> OpInfo::ints_option(std::string_view name) const {
  return option_of<std::vector<int64_t>>(*this, name);
}

void OpInfo::set_option(const NamedOption& option) {
  if (!options.table()) options = Options(table_of(code));
  options.set(option.name, option.value);
}

Activation OpInfo::activation() const {
  const auto* value = std::get_if<int64_t>(options.find("fused_activation_function"));
  return value ? static_cast<Activation>(*value) : Activation::NONE;
}

void Op::set_input(size_t index, Tensor* tensor) {
  check(!tensor || (tensor->graph_ == graph_ && !tensor->erased_), "an operand must be a tensor of the same subgraph");
  if (index >= inputs_.size()) {
    inputs_.resize(index + 1);
    use_places_.resize(index + 1);
  }
  if (Tensor* old = inputs_[index]) {
    const Use moved = old->uses_.back();
    old->uses_[use_places_[index]] = moved;
    moved.op->use_places_[moved.index] = use_places_[index];
    old->uses_.pop_back();
  }
  inputs_[index] = tensor;
  if (tensor) {
    use_places_[index] = static_cast<uint32_t>(tensor->uses_.size());
    tensor->uses_.push_back({this, static_cast<uint32_t>(index)});
  }
  graph_->is_edited = true;
}

std::string Op::describe() const { return output() ? name() + " " + quote(output()->name) : name(); }

}  // namespace circleopt
