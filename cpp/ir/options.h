// An operator's options, by the names in the schema.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "schema/schema.h"

namespace circleopt {

// {"axis", 1}, {"beta", 0.5}, {"padding", Padding::SAME}, {"padding", "SAME"}, {"new_shape", shape}
struct NamedOption {
  template <class T>
  NamedOption(std::string_view name, const T& given) : name(name) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      value = static_cast<int64_t>(given);
    } else if constexpr (std::is_floating_point_v<T>) {
      value = static_cast<float>(given);
    } else {
      value = given;
    }
  }
  std::string_view name;
  OptionValue value;
};

class Options {
 public:
  Options() = default;  // no table
  explicit Options(const TableDef* table, std::initializer_list<NamedOption> values = {});

  const TableDef* table() const { return table_; }
  const std::vector<OptionValue>& values() const { return values_; }  // by slot
  const OptionValue* find(std::string_view name) const;

  // Converts what fits the field: an integer to a float, a name to an enum's value. The rest is an Error.
  void set(std::string_view name, OptionValue value);
  void set(const FieldDef& field, OptionValue value);

  bool operator==(const Options&) const = default;

 private:
  const TableDef* table_ = nullptr;
  std::vector<OptionValue> values_;
};

}  // namespace circleopt
