// A step's arithmetic in float. Weights keep their type and their size:
//
//   FLOAT32   h -> FULLY_CONNECTED(U)
//   FLOAT16   h -> FULLY_CONNECTED(DEQUANTIZE(U)), with one DEQUANTIZE for all steps
//   INT8      h -> FULLY_CONNECTED(U), which the runtime computes as a hybrid layer
#include <map>

#include "recurrent/lower/arithmetic.h"
#include "rewrite/views.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

class FloatArithmetic final : public Arithmetic {
 public:
  FloatArithmetic(Builder& builder, const RecurrentLayer& layer, FloatStyle style)
      : Arithmetic(builder, layer), style_(style) {}

  Tensor* matmul(Side side, Gates gates, Tensor* x) override {
    // A GRU that resets before the matmul multiplies its last rows by another vector, and needs them on their own.
    const bool is_at_hand = x == whole_product_.first;
    if (!style_.whole_matrices || (gates.first > 0 && !is_at_hand)) return fully_connected(side, gates, x);
    if (gates.first == 0) whole_product_ = {x, fully_connected(side, {0, layer_.gates()}, x)};
    Tensor* product = whole_product_.second;
    return builder_.slice(product, product->rank() - 1, gates.first * layer_.units(), gates.count * layer_.units());
  }

  Tensor* binary(Signal, OpCode code, Tensor* a, Tensor* b) override { return builder_.op(code, {a, b}); }

  Tensor* activate(Signal, co_activation function, Tensor* x) override {
    switch (function) {
      case CO_ACT_RELU:
        return builder_.op(RELU, {x});
      case CO_ACT_TANH:
        return builder_.op(TANH, {x});
      case CO_ACT_SIGMOID:
        return builder_.op(LOGISTIC, {x});
      case CO_ACT_HARD_SIGMOID_KERAS2:
        return hard_sigmoid(builder_.op(MUL, {x, scalar(6.0f / 5)}));
      case CO_ACT_HARD_SIGMOID_KERAS3:
        return hard_sigmoid(x);
      case CO_ACT_LINEAR:
        break;
    }
    return x;
  }

  Tensor* clip(Tensor* cell) override {
    const float bound = layer_.cell.cell_clip;
    return builder_.op(MAXIMUM, {builder_.op(MINIMUM, {cell, scalar(bound)}), scalar(-bound)});
  }

  Tensor* choose(Tensor* mask, Tensor* fresh, Tensor* old) override {
    if (mask->type == TensorType::BOOL) return Arithmetic::choose(mask, fresh, old);
    return builder_.op(ADD, {old, builder_.op(MUL, {builder_.op(SUB, {fresh, old}), mask})});
  }

 private:
  struct Parameters {
    Tensor* weights = nullptr;
    Tensor* bias = nullptr;
  };

  const Parameters& parameters(Side side, Gates gates) {
    Parameters& known = parameters_[{side, gates}];
    if (known.weights) return known;
    const bool is_input = side == Side::kInput;
    const int64_t first = gates.first * layer_.units();
    const int64_t count = gates.count * layer_.units();
    known.weights = weight_rows(builder_, is_input ? layer_.input_weights : layer_.recurrent_weights, first, count);
    known.bias = weight_rows(builder_, is_input ? layer_.input_bias : layer_.recurrent_bias, first, count);
    return known;
  }

  Tensor* fully_connected(Side side, Gates gates, Tensor* x) {
    const auto [weights, bias] = parameters(side, gates);
    const bool is_hybrid = weights->type == TensorType::INT8;
    return folded(builder_,
                  builder_.op(FULLY_CONNECTED, {x, weights, bias},
                              {{"keep_num_dims", style_.keeps_dimensions},
                               {"asymmetric_quantize_inputs", is_hybrid && layer_.asymmetric_quantize_inputs}}));
  }

  // Keras 3's: relu6(x + 3) / 6.
  Tensor* hard_sigmoid(Tensor* x) {
    Tensor* clipped = builder_.op(ADD, {x, scalar(3)}, {{"fused_activation_function", Activation::RELU6}});
    return builder_.op(MUL, {clipped, scalar(1.0f / 6)});
  }

  Tensor* scalar(float value) {
    Tensor*& known = scalars_[value];
    if (!known) known = builder_.scalar(value);
    return known;
  }

  const FloatStyle style_;
  std::map<std::pair<Side, Gates>, Parameters> parameters_;
  std::map<float, Tensor*> scalars_;
  std::pair<Tensor*, Tensor*> whole_product_;  // the latest x, and its product with a whole matrix
};

Tensor* quantized_rows(Builder& builder, Tensor* weights, int64_t first, int64_t count) {
  if (count == weights->shape[0]) return weights;
  const int64_t row_bytes = element_count(weights->shape, 1) * bit_width(weights->type) / 8;
  Shape shape = weights->shape;
  shape[0] = count;
  Tensor* part = constant_like(builder, *weights, shape, weights->data.slice(first * row_bytes, count * row_bytes));
  const std::vector<float>& scales = weights->quantization->scale;
  if (scales.size() == 1) return part;
  part->quantization = std::make_shared<Quantization>(Quantization{
      .scale = {scales.begin() + first, scales.begin() + first + count},
      .zero_point = std::vector<int64_t>(count),
  });
  return part;
}

}  // namespace

std::unique_ptr<Arithmetic> float_arithmetic(Builder& builder, const RecurrentLayer& layer, FloatStyle style) {
  return std::make_unique<FloatArithmetic>(builder, layer, style);
}

Tensor* weight_rows(Builder& builder, Tensor* weights, int64_t first, int64_t count) {
  if (!weights) return nullptr;
  if (weights->is_constant() && weights->is_quantized()) return quantized_rows(builder, weights, first, count);
  Tensor* part = rows(builder, weights, first, count);
  if (part->type != TensorType::FLOAT16) return part;
  return builder.op_like({.type = TensorType::FLOAT32}, DEQUANTIZE, {part});
}

}  // namespace circleopt
