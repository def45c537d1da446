// Where the words and the defaults of recipes differ from the schema's.
#pragma once

#include "chef/proto_text.h"
#include "ir/op.h"

namespace circleopt::recipe {

// An operation's `type`, in ONE's spelling or the schema's.
OpCode read_op_type(const Token& type);
std::string op_type_name(OpCode code);  // ONE's, if it has one

// The field that holds an operator's options: ONE's, else the operator's name and "_options".
std::string options_field(OpCode code);
// The table that a field such as `conv2d_options` stands for, by the name of an operator or of a table. Null if none.
const TableDef* table_of_field(std::string_view field);
// The table of an operation that gives no options.
const TableDef* implied_table(OpCode code);

Options recipe_defaults(const TableDef* table);
std::string_view option_name(const FieldDef& field, Dialect dialect);  // ONE's, if it has one
int32_t default_version(OpCode code);
inline uint32_t default_schema_version(Dialect dialect) { return dialect == Dialect::kTflite ? 3 : 0; }

const EnumDef& dialect_names();
const EnumDef& sparse_index_names();

}  // namespace circleopt::recipe
