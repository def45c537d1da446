// Packs dense layers, convolutions and depthwise convolutions. To the kernels, each is a matrix with a row for each
// output, which meets a row of the input or a patch of the image. The scratch sizes follow portable/layers_*.h.
#include <numeric>

#include "ir/constants.h"
#include "ops/nn/window.h"
#include "ops/packing/descriptor.h"
#include "portable/layers_f32.h"
#include "portable/layers_hybrid.h"
#include "portable/layers_s16.h"
#include "portable/layers_s8.h"

namespace circleopt {
namespace {

class LayerPacker {
 public:
  explicit LayerPacker(const Op& op, const ImageMargins& margins = {})
      : op_(op),
        margins_(margins),
        input_(*op.input(0)),
        weights_(*op.input(1)),
        is_dense_(op.code == OpCode::FULLY_CONNECTED),
        is_depthwise_(op.code == OpCode::DEPTHWISE_CONV_2D) {
    check(weights_.has_static_shape() && element_count(weights_.shape) > 0, "its weights are empty");
    check(is_dense_ || element_count(input_.shape, 1) > 0, "the size of its image is unknown, or 0");
    check(is_dense_ || element_count(input_.shape, 1) < 1 << 28, "its image of shape ", input_.shape, " is too large");
    check(!is_dense_ || op.int_option("weights_format") == 0, "its weights are shuffled");
    check(op.output()->type == input_.type, "it turns ", input_.type, " into ", op.output()->type);
    channels_ = weights_.shape[channel_axis()];
    depth_ = element_count(weights_.shape) / channels_;
    groups_.resize(op.code == OpCode::CONV_2D ? input_.shape[3] / weights_.shape[3] : 1);
    std::iota(groups_.begin(), groups_.end(), 0);
    outputs_ = channels_ / std::ssize(groups_);
  }

  PackedLayer pack() && {
    const bool has_float_weights = weights_.type == TensorType::FLOAT32 || weights_.type == TensorType::FLOAT16;
    if (input_.type == TensorType::FLOAT32 && has_float_weights) {
      pack_f32(start<co_f32_layer>("f32"));
    } else if (input_.type == TensorType::FLOAT32) {
      pack_hybrid(start<co_hybrid_layer>("hybrid"));
    } else if (input_.type == TensorType::INT8) {
      pack_s8(start<co_s8_layer>("s8"));
    } else if (input_.type == TensorType::INT16) {
      pack_s16(start<co_s16_layer>("s16"));
    } else {
      fail("its input is ", input_.type, ", not FLOAT32, INT8 or INT16");
    }
    return std::move(packed_);
  }

 private:
  size_t channel_axis() const { return is_depthwise_ ? 3 : 0; }
  int64_t sum_bytes() const { return 4 * int64_t{co_padded(outputs_)}; }
  int64_t vector_bytes(int64_t element_bytes) const { return element_bytes * co_padded(depth_); }
  int64_t tap_bytes() const { return 8 * depth_; }
  int64_t depthwise_bytes(int64_t element_bytes) const {
    return tap_bytes() + sum_bytes() + element_bytes * input_.shape[3];
  }

  template <class Layer>
  Layer& start(std::string_view numbers) {
    packed_.headers = {text("portable/layers_", numbers, ".h")};
    packed_.type = text("co_", numbers, "_layer");
    packed_.function = text(is_dense_ ? "co_dense_" : is_depthwise_ ? "co_depthwise_" : "co_conv_", numbers);
    Layer& layer = packed_.descriptor.emplace<Layer>();
    if (!is_dense_) set_window(layer.window);
    CO_SET(set_, layer.outputs, outputs_);
    CO_SET(set_, layer.depth, depth_);
    return layer;
  }

  void set_window(co_window& window) const {
    const FieldSetter set = set_.inside("window");
    const auto set_axis = [&](const FieldSetter& set, co_window_axis& axis, size_t index, std::string_view letter) {
      const Window sliding(padding_of(op_), input_.shape[index], weights_.shape[index],
                           op_.int_option(text("stride_", letter)),
                           op_.int_option(text("dilation_", letter, "_factor")));
      check(sliding.size * sliding.dilation < 1 << 28 && sliding.stride < 1 << 28, "its filter reaches too far");
      CO_SET(set, axis.size, sliding.input - margins_.before[index - 1] - margins_.after[index - 1]);
      CO_SET(set, axis.taps, sliding.size);
      CO_SET(set, axis.stride, sliding.stride);
      CO_SET(set, axis.dilation, sliding.dilation);
      CO_SET(set, axis.padding, sliding.padding + margins_.before[index - 1]);
      return sliding.output;
    };
    set_axis(set.inside("y"), window.y, 1, "h");
    const int64_t width = set_axis(set.inside("x"), window.x, 2, "w");
    CO_SET(set, window.channels, input_.shape[3]);
    CO_SET(set, window.groups, std::ssize(groups_));
    CO_SET(set, window.output_width, width);
    const bool has_margins = window.y.size != input_.shape[1] || window.x.size != input_.shape[2];
    CO_SET(set, window.is_pointwise,
           !has_margins && window.y.taps == 1 && window.x.taps == 1 && window.y.stride == 1 && window.x.stride == 1);
  }

  // An array with an element for each output.
  template <class T>
  std::vector<T> padded(const std::vector<T>& values) const {
    return padded_groups(values, groups_, outputs_);
  }

  // A row for each output, padded.
  template <class T>
  Matrix<T> rows_of(std::vector<T> elements) const {
    if (is_depthwise_) elements = transposed(elements, depth_, channels_);
    return {std::ssize(groups_) * co_padded(outputs_), depth_, padded_groups(elements, groups_, outputs_, depth_)};
  }

  template <class T>
  static std::vector<T> transposed(const std::vector<T>& elements, int64_t rows, int64_t columns) {
    std::vector<T> result(elements.size());
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        result[column * rows + row] = elements[row * columns + column];
    return result;
  }

  // `peak` is the largest magnitude that the kernel multiplies the weights by.
  template <class Layer>
  void set_int_weights(Layer& layer, const Matrix<int8_t>& matrix, int64_t peak) const {
    check(largest_row_norm(matrix) * peak <= INT32_MAX, "a sum of its ", depth_, " products could overflow 32 bits");
    if (is_depthwise_) {
      CO_SET(set_, layer.weights, transposed(matrix.elements, matrix.rows, matrix.depth));
    } else {
      CO_SET(set_, layer.weights, pack_int8(matrix, input_.type == TensorType::INT8 ? 1 : 2, groups_.size()));
    }
  }

  template <class Layer>
  void set_real_bias_and_limits(Layer& layer) const {
    const Range<float> range = activation_range(op_.activation());
    CO_SET(set_, layer.bias, padded(real_bias(op_.input(2), channels_)));
    CO_SET(set_, layer.low, range.low);
    CO_SET(set_, layer.high, range.high);
  }

  void pack_f32(co_f32_layer& layer) {
    const Matrix<float> matrix = rows_of(constant_reals(weights_, "weights"));
    CO_SET(set_, layer.weights,
           is_depthwise_ ? transposed(matrix.elements, matrix.rows, depth_) : pack_panels(matrix, groups_.size()));
    CO_SET(set_, layer.clamps, op_.activation() != Activation::NONE);
    set_real_bias_and_limits(layer);
    packed_.scratch_bytes = sum_bytes() + (is_dense_ ? 0 : is_depthwise_ ? tap_bytes() : vector_bytes(4));
  }

  // LiteRT's choice.
  bool rounds_symmetrically(const std::vector<float>& scales) const {
    if (is_dense_) return !op_.int_option("asymmetric_quantize_inputs");
    return !is_depthwise_ && std::equal(scales.begin() + 1, scales.end(), scales.begin());
  }

  void pack_hybrid(co_hybrid_layer& layer) {
    const SymmetricWeights weights(weights_, channel_axis());
    set_int_weights(layer, rows_of(weights.elements), 255);
    CO_SET(set_, layer.scales, padded(weights.scales));
    if (rounds_symmetrically(weights.scales)) {
      CO_SET(set_, layer.rounding, CO_NAMED(CO_SYMMETRIC));
    } else {
      CO_SET(set_, layer.rounding, CO_NAMED(CO_ASYMMETRIC));
    }
    set_real_bias_and_limits(layer);
    packed_.reads_whole_input = !is_dense_;
    packed_.scratch_bytes = is_depthwise_ ? depthwise_bytes(2) : sum_bytes() + 2 * vector_bytes(2);
    if (!is_dense_) packed_.scratch_bytes += 2 * co_padded(element_count(input_.shape, 1));
  }

  std::vector<int64_t> integer_bias() const {
    const Tensor* bias = op_.input(2);
    if (!bias) return padded(std::vector<int64_t>(channels_));
    check(bias->is_constant() && (bias->type == TensorType::INT32 || bias->type == TensorType::INT64),
          "its bias must be an INT32 or INT64 constant");
    std::vector<int64_t> terms = *constant_ints(bias);
    for (int64_t& term : terms) term = std::clamp(term, -(int64_t{1} << 60), int64_t{1} << 60);
    return padded(terms);
  }

  // Returns whether every shift is negative. With `keeps_16_bits`, the mantissas are as co_requantize_wide rounds them.
  template <class Layer>
  bool set_requantization(Layer& layer, const std::vector<float>& weight_scales, bool keeps_16_bits = false) const {
    const double input_scale = affine_of(described(input_)).scale;
    const Affine output = affine_of(described(*op_.output()));
    std::vector<int32_t> mantissas;
    std::vector<int8_t> shifts;
    for (const float scale : weight_scales) {
      const Multiplier multiplier(input_scale * scale / output.scale);
      mantissas.push_back(keeps_16_bits ? co_reduced_mantissa(multiplier.mantissa) << 16 : multiplier.mantissa);
      shifts.push_back(static_cast<int8_t>(multiplier.shift));
    }
    const Range<int32_t> range = activation_range(op_.activation(), described(*op_.output()));
    CO_SET(set_, layer.mantissas, padded(mantissas));
    CO_SET(set_, layer.shifts, padded(shifts));
    CO_SET(set_, layer.output_zero_point, output.zero_point);
    CO_SET(set_, layer.low, range.low - output.zero_point);
    CO_SET(set_, layer.high, range.high - output.zero_point);
    return *std::max_element(shifts.begin(), shifts.end()) < 0;
  }

  void pack_s8(co_s8_layer& layer) {
    const SymmetricWeights weights(weights_, channel_axis());
    const Matrix<int8_t> matrix = rows_of(weights.elements);
    const int32_t zero_point = affine_of(described(input_)).zero_point;
    check(zero_point <= INT8_MAX, "its INT8 input has the zero point ", zero_point);
    set_int_weights(layer, matrix, 512);
    // Converters give a channel of nearly zero weights a bias at the limit of INT32. Leave room for the products.
    const int64_t limit = INT32_MAX - 128 * largest_row_norm(matrix);
    const std::vector<int64_t> terms = integer_bias();
    std::vector<int32_t> bias;
    for (int64_t row = 0; row < matrix.rows; ++row)
      bias.push_back(
          static_cast<int32_t>(std::clamp(terms[row] - zero_point * row_sum(matrix.row(row)), -limit, limit)));
    CO_SET(set_, layer.bias, std::move(bias));
    CO_SET(set_, layer.input_zero_point, zero_point);
    const bool scales_down = set_requantization(layer, weights.scales);
    CO_SET(set_, layer.scales_down, scales_down);
    packed_.scratch_bytes = is_depthwise_ ? depthwise_bytes(1) : sum_bytes() + vector_bytes(is_dense_ ? 2 : 3);
  }

  void pack_s16(co_s16_layer& layer) {
    const SymmetricWeights weights(weights_, channel_axis());
    const Matrix<int8_t> matrix = rows_of(weights.elements);
    check(affine_of(described(input_)).zero_point == 0, "an INT16 input must have the zero point 0");
    const bool splits = !is_depthwise_ && largest_row_norm(matrix) * 32768 > INT32_MAX;
    set_int_weights(layer, matrix, splits ? 255 : 32768);
    CO_SET(set_, layer.splits, splits);
    if (is_dense_) {
      CO_SET(set_, layer.requantization, CO_NAMED(CO_REQUANTIZE_ONCE));
    } else if (op_.input(2) && op_.input(2)->type == TensorType::INT32) {
      CO_SET(set_, layer.requantization, CO_NAMED(CO_REQUANTIZE));
    } else {
      CO_SET(set_, layer.requantization, CO_NAMED(CO_REQUANTIZE_WIDE));
    }
    const bool scales_down = set_requantization(layer, weights.scales, layer.requantization == CO_REQUANTIZE_WIDE);
    const std::vector<int64_t> bias = integer_bias();
    const int64_t room = INT32_MAX - largest_row_norm(matrix) * 32768;
    if (scales_down && std::all_of(bias.begin(), bias.end(), [&](int64_t term) { return std::abs(term) < room; })) {
      CO_SET(set_, layer.narrow_bias, std::vector<int32_t>(bias.begin(), bias.end()));
    } else {
      CO_SET(set_, layer.bias, bias);
    }
    const int64_t product_bytes = (splits ? 2 : 1) * (sum_bytes() + vector_bytes(2));
    packed_.scratch_bytes = is_depthwise_ ? depthwise_bytes(2) : product_bytes + (is_dense_ ? 0 : vector_bytes(2));
  }

  const Op& op_;
  const ImageMargins margins_;
  const Tensor &input_, &weights_;
  const bool is_dense_, is_depthwise_;
  int64_t channels_, depth_, outputs_;  // the outputs are those of one group
  std::vector<int64_t> groups_;         // 0, 1, ...
  PackedLayer packed_;
  const FieldSetter set_{packed_};
};

}  // namespace

PackedLayer pack_dense(const Op& op) { return LayerPacker(op).pack(); }
PackedLayer pack_convolution(const Op& op, const ImageMargins& margins) { return LayerPacker(op, margins).pack(); }

}  // namespace circleopt
