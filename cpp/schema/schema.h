// The schema as plain data: operators, tensor types, and descriptors of the option tables.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "schema/enums.h"  // generated from schema/enums.fbs
#include "support/error.h"

namespace circleopt {

using OpCode = BuiltinOperator;
using Activation = ActivationFunctionType;

struct EnumDef {
  std::string name;
  std::vector<std::pair<std::string, int64_t>> values;

  std::optional<int64_t> find(std::string_view value_name) const;
  std::string_view name_of(int64_t value) const;  // empty if there is no such value
  std::vector<std::string> names() const;
};

// The value of an option. Bools and enums are integers; an absent vector or string is std::monostate.
using OptionValue = std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>, std::vector<float>>;

struct FieldDef {
  enum class Kind { kBool, kInt, kFloat, kString };

  std::string name;
  int slot = 0;
  Kind kind = Kind::kInt;  // of the value, or of a vector's elements
  bool is_vector = false;
  int width = 4;  // bytes on the wire
  bool is_signed = true;
  const EnumDef* enumeration = nullptr;
  OptionValue default_value;
  bool names_subgraphs = false;  // its value lives in Op::callees, and is numbered on saving
};

struct TableDef {
  std::string name;      // "Conv2DOptions"
  int union_number = 1;  // 1 for builtin_options, 2 for builtin_options_2
  int tag = 0;
  std::vector<FieldDef> fields;  // by slot

  const FieldDef* find(std::string_view field_name) const;  // TFLite's adj_x and adj_y are found too
};

const std::vector<TableDef>& option_tables();
const TableDef* find_table(std::string_view name);
const TableDef* find_table(int union_number, int tag);
const TableDef* table_of(OpCode code);  // null for an operator that has no options
const EnumDef& enum_def(std::string_view name);

std::string_view name_of(OpCode code);
std::string_view name_of(TensorType type);
std::string_view name_of(Activation activation);
OpCode parse_op_code(std::string_view name);  // "FULLY_CONNECTED"; an unknown name is an Error
inline void append(std::string& out, OpCode code) { out += name_of(code); }
inline void append(std::string& out, TensorType type) { out += name_of(type); }
inline void append(std::string& out, Activation activation) { out += name_of(activation); }

// Bits that one element takes in a file; 0 for strings, handles and block formats.
int bit_width(TensorType type);

enum class Dialect { kCircle, kTflite };
std::string_view name_of(Dialect dialect);
bool holds(Dialect dialect, OpCode code);
bool holds(Dialect dialect, TensorType type);

}  // namespace circleopt
