#include "chef/vocabulary.h"

#include <cctype>
#include <map>

namespace circleopt::recipe {
namespace {

// clang-format off
constexpr std::string_view kOneTypes[] = {
    "Abs", "Add", "AddN", "ArgMax", "ArgMin", "AveragePool2D", "BCQFullyConnected", "BCQGather", "BatchMatMul",
    "BatchToSpaceND", "BidirectionalSequenceLSTM", "BroadcastTo", "Cast", "Ceil", "Concatenation", "Conv2D",
    "Cos", "CumSum", "Custom", "Densify", "DepthToSpace", "DepthwiseConv2D", "Dequantize", "Div", "ELU", "Equal",
    "Exp", "ExpandDims", "FakeQuant", "Fill", "Floor", "FloorDiv", "FloorMod", "FullyConnected", "GRU", "Gather",
    "GatherNd", "Gelu", "Greater", "GreaterEqual", "HardSwish", "If", "InstanceNorm", "L2Normalize", "L2Pool2D",
    "LeakyRelu", "Less", "LessEqual", "LocalResponseNormalization", "Log", "LogSoftmax", "LogicalAnd",
    "LogicalNot", "LogicalOr", "Logistic", "MatrixDiag", "MatrixSetDiag", "MaxPool2D", "Maximum", "Mean",
    "Minimum", "MirrorPad", "Mul", "Neg", "NonMaxSuppressionV4", "NonMaxSuppressionV5", "NotEqual", "OneHot",
    "PRelu", "Pack", "Pad", "PadV2", "Pow", "Quantize", "Range", "Rank", "ReLU", "ReLU0To1", "ReLU6", "ReLUN1To1",
    "ReduceAny", "ReduceMax", "ReduceMin", "ReduceProd", "Reshape", "ResizeBilinear", "ResizeNearestNeighbor",
    "ReverseSequence", "ReverseV2", "RmsNorm", "RoPE", "Round", "Rsqrt", "SVDF", "ScatterNd", "SegmentSum",
    "Select", "SelectV2", "Shape", "Sign", "Sin", "Slice", "Softmax", "SpaceToBatchND", "SpaceToDepth",
    "SparseToDense", "Split", "SplitV", "Sqrt", "Square", "SquaredDifference", "Squeeze", "StridedSlice", "Sub",
    "Sum", "Tanh", "Tile", "TopKV2", "Transpose", "TransposeConv", "UnidirectionalSequenceLSTM", "Unique",
    "Unpack", "Where", "While", "ZerosLike"};

// The stems of ONE's fields for options, where they are not the operator's name in lower case.
constexpr std::string_view kOneFields[] = {
    "argmax", "argmin", "averagepool2d", "batch_to_space", "conv2d", "depthwiseconv2d", "fakequant", "floordiv",
    "floormod", "fullyconnected", "greaterequal", "l2norm", "l2pool2d", "lessequal", "maxpool2d", "mirrorpad",
    "notequal", "onehot", "reversev2"};
// clang-format on

// The few whose letters differ from the schema's.
constexpr std::pair<std::string_view, OpCode> kOtherWords[] = {{"l2normalize", OpCode::L2_NORMALIZATION},
                                                               {"l2norm", OpCode::L2_NORMALIZATION},
                                                               {"batchtospace", OpCode::BATCH_TO_SPACE_ND}};

struct Default {
  std::string_view table, field;  // no table stands for all
  double value;
};
constexpr auto kInt32 = static_cast<double>(TensorType::INT32), kInt64 = static_cast<double>(TensorType::INT64);
constexpr Default kDefaults[] = {{"", "padding", static_cast<double>(Padding::VALID)},
                                 {"", "stride_d", 1},
                                 {"", "stride_h", 1},
                                 {"", "stride_w", 1},
                                 {"", "filter_height", 1},
                                 {"", "filter_width", 1},
                                 {"", "depth_multiplier", 1},
                                 {"ArgMaxOptions", "output_type", kInt64},
                                 {"ArgMinOptions", "output_type", kInt64},
                                 {"InstanceNormOptions", "epsilon", 1e-5},
                                 {"LeakyReluOptions", "alpha", 0.2},
                                 {"LocalResponseNormalizationOptions", "radius", 5},
                                 {"LocalResponseNormalizationOptions", "bias", 1},
                                 {"LocalResponseNormalizationOptions", "alpha", 1},
                                 {"LocalResponseNormalizationOptions", "beta", 0.5},
                                 {"OneHotOptions", "axis", -1},
                                 {"RmsNormOptions", "epsilon", 1e-6},
                                 {"ShapeOptions", "out_type", kInt32},
                                 {"SparseToDenseOptions", "validate_indices", 1}};

std::string lower_case(std::string_view name, bool underscores) {
  std::string out;
  for (unsigned char c : name)
    if (underscores || c != '_') out += static_cast<char>(std::tolower(c));
  return out;
}

std::string letters(std::string_view name) { return lower_case(name, false); }

struct Vocabulary {
  std::map<std::string, OpCode> codes;            // by letters
  std::map<std::string, const TableDef*> tables;  // by the letters of a field
  std::map<OpCode, std::string> types, fields;

  Vocabulary() {
    for (const auto& [name, number] : enum_def("BuiltinOperator").values) {
      const OpCode code = codes[letters(name)] = static_cast<OpCode>(number);
      types[code] = name;
      fields[code] = lower_case(name, true) + "_options";
    }
    for (const auto& [word, code] : kOtherWords) codes[std::string(word)] = code;
    for (std::string_view type : kOneTypes) types[codes.at(letters(type))] = type;
    for (std::string_view stem : kOneFields) fields[codes.at(letters(stem))] = text(stem, "_options");
    for (const TableDef& table : option_tables()) tables[letters(table.name)] = &table;
    for (const auto& [word, code] : codes) tables[word + "options"] = table_of(code);
  }
};

const Vocabulary& vocabulary() {
  static const Vocabulary instance;
  return instance;
}

}  // namespace

OpCode read_op_type(const Token& type) {
  const std::string name = type.word();
  if (const auto found = vocabulary().codes.find(letters(name)); found != vocabulary().codes.end())
    return found->second;
  std::vector<std::string> names;
  for (const auto& entry : vocabulary().types) names.push_back(entry.second);
  for (const auto& entry : vocabulary().types) names.emplace_back(name_of(entry.first));
  mistake(type.raw, "there is no operator ", quote(name), suggestion(name, names));
}

std::string op_type_name(OpCode code) {
  check(vocabulary().types.contains(code), "operator code ", static_cast<int>(code), " has no name");
  return vocabulary().types.at(code);
}

std::string options_field(OpCode code) { return vocabulary().fields.at(code); }

const TableDef* table_of_field(std::string_view field) {
  const auto found = vocabulary().tables.find(letters(field));
  return found == vocabulary().tables.end() ? nullptr : found->second;
}

const TableDef* implied_table(OpCode code) {
  // To RESHAPE, a table without a shape would mean a scalar.
  const TableDef* table = table_of(code);
  return table && !table->fields.empty() && code != OpCode::RESHAPE ? table : nullptr;
}

Options recipe_defaults(const TableDef* table) {
  Options options(table);
  for (const Default& entry : kDefaults) {
    const FieldDef* field =
        table && (entry.table.empty() || entry.table == table->name) ? table->find(entry.field) : nullptr;
    if (!field || field->is_vector) continue;
    options.set(*field, field->kind == FieldDef::Kind::kFloat ? OptionValue(static_cast<float>(entry.value))
                                                              : OptionValue(static_cast<int64_t>(entry.value)));
  }
  return options;
}

std::string_view option_name(const FieldDef& field, Dialect dialect) {
  if (field.name == "fused_activation_function") return "activation";
  if (field.name == "squeeze_dims") return "squeeze_dim";
  if (dialect == Dialect::kTflite && field.name == "adjoint_lhs") return "adj_x";
  if (dialect == Dialect::kTflite && field.name == "adjoint_rhs") return "adj_y";
  return field.name;
}

// Runtimes refuse version 1 of BROADCAST_TO, which never existed.
int32_t default_version(OpCode code) { return code == OpCode::BROADCAST_TO ? 2 : 1; }

const EnumDef& dialect_names() {
  static const EnumDef names{"dialect", {{"CIRCLE", int64_t(Dialect::kCircle)}, {"TFLITE", int64_t(Dialect::kTflite)}}};
  return names;
}

const EnumDef& sparse_index_names() {
  static const EnumDef names{"SparseIndexVecType",
                             {{"SparseIdxVecType_NONE", 0}, {"INT32VEC", 1}, {"UINT16VEC", 2}, {"UINT8VEC", 3}}};
  return names;
}

}  // namespace circleopt::recipe
