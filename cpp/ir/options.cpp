#include "ir/options.h"

namespace circleopt {
namespace {

using Kind = FieldDef::Kind;

void check_range(const FieldDef& field, int64_t value) {
  if (field.enumeration && field.enumeration->name_of(value).empty())
    fail("option ", field.name, " has the unknown ", field.enumeration->name, " ", value);
  if (field.width == 8) return;
  const int64_t span = field.kind == Kind::kBool ? 2 : int64_t{1} << (8 * field.width);
  const int64_t minimum = field.is_signed ? -span / 2 : 0;
  check(value >= minimum && value < minimum + span, "option ", field.name, " cannot hold ", value);
}

OptionValue converted(const FieldDef& field, OptionValue value) {
  if (std::holds_alternative<std::monostate>(value)) return field.default_value;
  if (const auto* word = std::get_if<std::string>(&value); word && !field.is_vector) {
    if (field.kind == Kind::kString) return value;
    if (field.enumeration) {
      if (const auto number = field.enumeration->find(*word)) return *number;
      fail("option ", field.name, " has no value ", quote(*word), suggestion(*word, field.enumeration->names()));
    }
  }
  const bool integral = field.kind == Kind::kInt || field.kind == Kind::kBool, real = field.kind == Kind::kFloat;
  if (field.is_vector) {
    if (real && std::holds_alternative<std::vector<float>>(value)) return value;
    if (const auto* numbers = std::get_if<std::vector<int64_t>>(&value)) {
      if (real) return std::vector<float>(numbers->begin(), numbers->end());
      for (int64_t number : *numbers) check_range(field, number);
      return value;
    }
  } else if (const auto* number = std::get_if<int64_t>(&value); number && (real || integral)) {
    if (real) return static_cast<float>(*number);
    check_range(field, *number);
    return value;
  } else if (real && std::holds_alternative<float>(value)) {
    return value;
  }
  fail("option ", field.name, " takes ", field.is_vector ? "a list, each item " : "",
       real       ? "a number"
       : integral ? "an integer"
                  : "a string");
}

}  // namespace

Options::Options(const TableDef* table, std::initializer_list<NamedOption> values) : table_(table) {
  if (table) {
    values_.reserve(table->fields.size());
    for (const FieldDef& field : table->fields) values_.push_back(field.default_value);
  }
  for (const NamedOption& option : values) set(option.name, option.value);
}

const OptionValue* Options::find(std::string_view name) const {
  const FieldDef* field = table_ ? table_->find(name) : nullptr;
  return field ? &values_[field->slot] : nullptr;
}

void Options::set(std::string_view name, OptionValue value) {
  if (!table_) fail("the operator has no options, but was given ", quote(name));
  if (const FieldDef* field = table_->find(name)) return set(*field, std::move(value));
  std::vector<std::string> names;
  for (const FieldDef& field : table_->fields) names.push_back(field.name);
  fail(table_->name, " has no option ", quote(name), suggestion(name, names));
}

void Options::set(const FieldDef& field, OptionValue value) {
  values_[field.slot] = converted(field, std::move(value));
}

}  // namespace circleopt
