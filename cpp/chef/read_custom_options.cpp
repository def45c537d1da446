// The options of custom operators: as bytes, as a map, or as ONE makes them for the operators that it knows.
#include "chef/reading.h"
#include "schema/flex_map.h"
#include "support/limits.h"

namespace circleopt::recipe {
namespace {

FlexValue read_flex_value(const Node& map, const Node& field) {
  if (field.is_list || map.values(field.name).size() > 1) return map.list<int64_t>(field.name);
  const Token token = map.required(field.name);
  if (token.is_quoted()) return token.string();
  if (token.raw == "true" || token.raw == "false") return token.boolean();
  if (const auto type = enum_def("TensorType").find(token.raw)) return *type;
  if (token.raw.find_first_not_of("+-0123456789") == token.raw.npos) return token.integer();
  return token.real();
}

FlexMap read_flex_map(const Node& node) {
  FlexMap map;
  for (const Node& field : node.fields) {
    poll_interrupt();
    if (!map.find(field.name)) map.entries.emplace_back(field.name, read_flex_value(node, field));
  }
  return map;
}

FlexMap max_pool_with_argmax(const Node& options) {
  options.allow(
      {"padding", "stride_w", "stride_h", "filter_width", "filter_height", "output_type", "include_batch_in_index"});
  const auto window = [&](std::string_view height, std::string_view width) {
    return std::vector<int64_t>{1, options.get<int32_t>(height, 1), options.get<int32_t>(width, 1), 1};
  };
  const EnumDef& paddings = enum_def("Padding");
  return {{{"ksize", window("filter_height", "filter_width")},
           {"strides", window("stride_h", "stride_w")},
           {"Targmax", options.get("output_type", enum_def("TensorType"), int64_t(TensorType::INT64))},
           {"padding", std::string(paddings.name_of(options.get("padding", paddings, int64_t(Padding::VALID))))},
           {"include_batch_in_index", options.get<bool>("include_batch_in_index")}}};
}

std::optional<FlexMap> known_options(const Op& op, const Node& options) {
  const auto type = [&](size_t index) {
    return int64_t(op.input(index) ? op.input(index)->type : TensorType::FLOAT32);
  };
  const auto flags = [&](std::vector<std::string> names) {
    options.allow(names);
    FlexMap map;
    for (const std::string& name : names) map.entries.emplace_back(name, options.get<bool>(name));
    return map;
  };
  const auto with = [](FlexMap map, std::string key, int64_t value) {
    map.entries.emplace_back(std::move(key), value);
    return map;
  };
  if (op.is_custom("AddV2") || op.is_custom("Erf")) return with({}, "T", type(0));
  if (op.is_custom("All")) return with(flags({"keep_dims"}), "Tidx", type(1));
  if (op.is_custom("BatchMatMulV2")) return with(flags({"adj_x", "adj_y"}), "T", type(0));
  if (op.is_custom("BroadcastTo")) return with(with({}, "T", type(0)), "Tidx", type(1));
  if (op.is_custom("MatMul")) return with(flags({"transpose_a", "transpose_b"}), "T", type(0));
  if (op.is_custom("MatrixBandPart")) return with(with({}, "T", type(0)), "Tindex", type(1));
  if (op.is_custom("MaxPoolWithArgmax")) return with(max_pool_with_argmax(options), "T", type(0));
  return std::nullopt;
}

}  // namespace

std::string_view custom_options_field(std::string_view custom_code) {
  if (custom_code == "All") return "all_options";
  if (custom_code == "BatchMatMulV2") return "batch_matmul_options";
  if (custom_code == "MatMul") return "matmul_options";
  return custom_code == "MaxPoolWithArgmax" ? "max_pool_with_argmax_options" : "";
}

Bytes read_custom_options(const Node& operation, const Op& op) {
  const Node* known = op.code == OpCode::CUSTOM ? operation.message(custom_options_field(op.custom_code)) : nullptr;
  if (const Node* given = operation.find("custom_options")) {
    if (known) mistake(given->name, "this operation already has options");
    return given->is_message ? read_flex_map(*operation.message("custom_options")).encode()
                             : Bytes::copy(operation.get<std::string>("custom_options"));
  }
  const auto map = known_options(op, known ? *known : Node{});
  return map ? map->encode() : Bytes();
}

}  // namespace circleopt::recipe
