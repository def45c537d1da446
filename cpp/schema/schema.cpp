#include "schema/schema.h"

#include <flatbuffers/reflection_generated.h>

#include <algorithm>
#include <cctype>
#include <map>

namespace circleopt {
namespace {

alignas(16) constexpr unsigned char kBinarySchema[] = {
#include "schema/options_bfbs.inc"
};

// An operator's table is named after it ("CONV_2D", "Conv2DOptions"), except for these.
constexpr std::pair<std::string_view, std::string_view> kIrregularTables[] = {
    {"AVERAGE_POOL_2D", "Pool2D"},
    {"MAX_POOL_2D", "Pool2D"},
    {"L2_POOL_2D", "Pool2D"},
    {"L2_NORMALIZATION", "L2Norm"},
    {"MEAN", "Reducer"},
    {"SUM", "Reducer"},
    {"REDUCE_PROD", "Reducer"},
    {"REDUCE_MAX", "Reducer"},
    {"REDUCE_MIN", "Reducer"},
    {"REDUCE_ANY", "Reducer"},
    {"REDUCE_ALL", "Reducer"},
    {"MAXIMUM", "MaximumMinimum"},
    {"MINIMUM", "MaximumMinimum"},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN"},
    {"CONV_3D_TRANSPOSE", "Conv3D"},
    {"RANDOM_STANDARD_NORMAL", "Random"},
    {"RANDOM_UNIFORM", "Random"},
    {"MULTINOMIAL", "Random"},
};

std::string unqualified(const flatbuffers::String* name) { return name->str().substr(name->str().rfind('.') + 1); }

std::string letters(std::string_view name) {
  std::string out;
  for (unsigned char c : name)
    if (c != '_') out += static_cast<char>(std::tolower(c));
  return out;
}

FieldDef describe(const reflection::Field& field, const std::vector<EnumDef>& enums) {
  using enum FieldDef::Kind;
  FieldDef def;
  def.name = field.name()->str();
  def.slot = field.id();
  def.is_vector = field.type()->base_type() == reflection::Vector;
  const reflection::BaseType type = def.is_vector ? field.type()->element() : field.type()->base_type();
  def.kind = type == reflection::Bool ? kBool : type == reflection::Float ? kFloat : kInt;
  if (type == reflection::String) def.kind = kString;
  def.width = type <= reflection::UByte ? 1 : type == reflection::Long || type == reflection::ULong ? 8 : 4;
  def.is_signed = type == reflection::Byte || type == reflection::Int || type == reflection::Long;
  if (field.type()->index() >= 0) def.enumeration = &enums[field.type()->index()];
  if (def.kind == kFloat && !def.is_vector) def.default_value = static_cast<float>(field.default_real());
  if ((def.kind == kInt || def.kind == kBool) && !def.is_vector) def.default_value = int64_t{field.default_integer()};
  def.names_subgraphs = def.name.find("subgraph") != std::string::npos || def.name == "called_computations";
  return def;
}

struct Catalog {
  std::vector<EnumDef> enums;
  std::vector<TableDef> tables;
  const TableDef* by_tag[2][256] = {};
  const TableDef* by_code[256] = {};
  std::string_view code_names[256];

  static uint8_t place(OpCode code) { return static_cast<uint8_t>(code); }  // codes run from -9 to 209

  Catalog() {
    const reflection::Schema& schema = *reflection::GetSchema(kBinarySchema);
    for (const reflection::Enum* source : *schema.enums()) {
      enums.push_back({unqualified(source->name()), {}});
      for (const auto* value : *source->values())
        enums.back().values.emplace_back(value->name()->str(), value->value());
    }
    for (const reflection::Enum* source : *schema.enums())
      if (source->is_union()) add_tables(schema, *source);
    std::map<std::string, const TableDef*> by_letters;
    for (const TableDef& table : tables) {
      by_tag[table.union_number - 1][table.tag] = &table;
      by_letters[letters(table.name)] = &table;
    }
    for (const auto& [name, code] : find_enum("BuiltinOperator").values) {
      std::string_view stem = name;
      for (const auto& [op, table] : kIrregularTables)
        if (op == name) stem = table;
      by_code[place(OpCode(code))] = by_letters[letters(stem) + "options"];
      code_names[place(OpCode(code))] = name;
    }
  }

  void add_tables(const reflection::Schema& schema, const reflection::Enum& members) {
    for (const reflection::EnumVal* member : *members.values()) {
      if (member->value() == 0) continue;
      const reflection::Object& object = *schema.objects()->Get(member->union_type()->index());
      TableDef& table = tables.emplace_back();
      table.name = unqualified(object.name());
      table.union_number = unqualified(members.name()) == "BuiltinOptions" ? 1 : 2;
      table.tag = static_cast<int>(member->value());
      table.fields.resize(object.fields()->size());
      for (const reflection::Field* field : *object.fields()) table.fields[field->id()] = describe(*field, enums);
    }
  }

  const EnumDef& find_enum(std::string_view name) const {
    for (const EnumDef& def : enums)
      if (def.name == name) return def;
    fail("the schema has no enum ", name);
  }
};

const Catalog& catalog() {
  static const Catalog instance;
  return instance;
}

bool in_range(OpCode code) { return code >= OpCode::ATTENTION && code <= OpCode::STABLEHLO_CASE; }

}  // namespace

std::optional<int64_t> EnumDef::find(std::string_view value_name) const {
  for (const auto& [key, value] : values)
    if (key == value_name) return value;
  return std::nullopt;
}

std::string_view EnumDef::name_of(int64_t value) const {
  for (const auto& entry : values)
    if (entry.second == value) return entry.first;
  return {};
}

std::vector<std::string> EnumDef::names() const {
  std::vector<std::string> out;
  for (const auto& entry : values) out.push_back(entry.first);
  return out;
}

const FieldDef* TableDef::find(std::string_view field_name) const {
  if (field_name == "adj_x") field_name = "adjoint_lhs";
  if (field_name == "adj_y") field_name = "adjoint_rhs";
  for (const FieldDef& field : fields)
    if (field.name == field_name) return &field;
  return nullptr;
}

const std::vector<TableDef>& option_tables() { return catalog().tables; }

const TableDef* find_table(std::string_view name) {
  for (const TableDef& table : option_tables())
    if (table.name == name) return &table;
  return nullptr;
}

const TableDef* find_table(int union_number, int tag) { return catalog().by_tag[union_number == 2][tag & 255]; }
const TableDef* table_of(OpCode code) { return in_range(code) ? catalog().by_code[Catalog::place(code)] : nullptr; }
const EnumDef& enum_def(std::string_view name) { return catalog().find_enum(name); }

std::string_view name_of(OpCode code) { return in_range(code) ? catalog().code_names[Catalog::place(code)] : ""; }
std::string_view name_of(TensorType type) { return enum_def("TensorType").name_of(static_cast<int>(type)); }
std::string_view name_of(Activation activation) {
  return enum_def("ActivationFunctionType").name_of(static_cast<int>(activation));
}

OpCode parse_op_code(std::string_view name) {
  const EnumDef& codes = enum_def("BuiltinOperator");
  if (const auto code = codes.find(name)) return static_cast<OpCode>(*code);
  fail("there is no operator ", quote(name), suggestion(name, codes.names()));
}

int bit_width(TensorType type) {
  switch (type) {
    using enum TensorType;
    case INT2:
      return 2;
    case INT4:
    case UINT4:
      return 4;
    case INT8:
    case UINT8:
    case BOOL:
    case FLOAT8_E4M3FN:
    case FLOAT8_E5M2:
      return 8;
    case FLOAT16:
    case BFLOAT16:
    case INT16:
    case UINT16:
      return 16;
    case FLOAT32:
    case INT32:
    case UINT32:
      return 32;
    case FLOAT64:
    case INT64:
    case UINT64:
    case COMPLEX64:
      return 64;
    case COMPLEX128:
      return 128;
    default:
      return 0;
  }
}

}  // namespace circleopt
