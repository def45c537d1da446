#include "codegen/operators/parameters.h"

namespace circleopt::codegen {

std::string spelled(co_type type) {
  constexpr const char* kNames[] = {"CO_FLOAT32", "CO_INT8", "CO_UINT8", "CO_INT16"};
  return kNames[type];
}

std::string spelled(co_multiplier multiplier) {
  return text("{", literal(multiplier.mantissa), ", ", multiplier.shift, "}");
}

std::string spelled(const co_output_range& range) {
  return text("{", range.zero_point, ", ", range.low, ", ", range.high, "}");
}

std::string format_of(const Tensor& tensor) {
  const co_type type = element_type(tensor.type);
  const Affine affine = type == CO_FLOAT32 ? Affine() : affine_of(described(tensor));
  return text("{", spelled(type), ", ", literal(affine.scale), ", ", affine.zero_point, "}");
}

Fields fields_of(const co_rescale_params& params) {
  return {{"input_offset", params.input_offset},
          {"multiplier", spelled(params.multiplier)},
          {"output", spelled(params.output)}};
}

std::string dequantized(std::string_view stored, Affine affine) {
  return text("co_dequantize(", stored, ", ", literal(affine.scale), ", ", affine.zero_point, ")");
}

std::string quantized(std::string_view real, Affine affine, Range<int32_t> range) {
  return text("co_quantize(", real, ", ", literal(affine.scale), ", ", affine.zero_point, ", ", range.low, ", ",
              range.high, ")");
}

std::string activated(std::string real, Activation activation) {
  if (activation == Activation::NONE) return real;
  const Range<float> range = activation_range(activation);
  return text("co_clip(", real, ", ", literal(range.low), ", ", literal(range.high), ")");
}

Operand real_operand(const Tensor* tensor, Lowering& out) {
  if (!tensor) return out.temporary("absent", TensorType::FLOAT32, 0);
  if (tensor->type == TensorType::FLOAT32) return out.operand(tensor);
  return out.constant("constant", TensorType::FLOAT32, constant_reals(*tensor, text(tensor->type, " operand")));
}

}  // namespace circleopt::codegen
