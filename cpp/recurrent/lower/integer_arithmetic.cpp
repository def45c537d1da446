// A step's arithmetic in TFLite's 16-bit operators:
//
//   x (INT8) -> QUANTIZE -> FULLY_CONNECTED(W) -> MUL(the scale of each row) -> ADD -> LOGISTIC, all INT16
//
// The rows' scales are a MUL of their own, since CMSIS-NN's 16-bit FULLY_CONNECTED takes one scale only. That also
// spares TFLite Micro the 8 bytes of arena that it keeps for each row of each unrolled step.
//
// Only the input, the states and the sequence have calibrated scales. Every value between them gets the range that its
// operands could reach at worst, so nothing saturates on inputs that the samples lacked. That costs 3 to 5 of the 16
// bits of a matmul's result, whose rounding error then is still well below that of its 8-bit weights.
#include <cmath>
#include <map>

#include "ops/packing/descriptor.h"
#include "recurrent/lower/arithmetic.h"
#include "rewrite/scales.h"
#include "rewrite/views.h"
#include "support/decline.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

// The *range* of an INT16 tensor is its scale times this.
constexpr double kLevels = 32768;
// The tables of LOGISTIC and TANH end here. At the usual 8, an open gate would leak 3 parts in 10,000 at every step.
constexpr double kSaturationRange = 32.0 / 3;
// Between scales that differ by a power of two, half of all values are ties, and rounding those away from zero would
// make a state drift.
constexpr double kMargin = 1.0137;
// The kernels overflow if a result's scale is finer than these shares of a term's scale, or of the factors' product.
constexpr double kFinestSum = 0x1p-13;
constexpr double kFinestProduct = 1.01;
constexpr double kLeastRange = 1e-6;

double scale_of(const Tensor* tensor) { return affine_of(described(*tensor)).scale; }
double range_of(const Tensor* tensor) { return scale_of(tensor) * kLevels; }

TensorInfo with_range(double range) { return with_scale(TensorType::INT16, std::max(range, kLeastRange) / kLevels); }

bool saturates(co_activation function) { return function != CO_ACT_LINEAR && function != CO_ACT_RELU; }

class IntegerArithmetic final : public Arithmetic {
 public:
  using Arithmetic::Arithmetic;

  // A whole factor loses nothing.
  Tensor* input(Tensor* x) override {
    if (x->type == TensorType::INT16) return x;
    const Affine affine = affine_of(described(*x));
    const int32_t factor = INT16_MAX / std::max(affine.zero_point - INT8_MIN, INT8_MAX - affine.zero_point);
    return builder_.op_like(with_scale(TensorType::INT16, double{affine.scale} / factor), QUANTIZE, {x});
  }

  Tensor* output(Tensor* states) override { return rescaled(states, *layer_.sequence); }

  Tensor* matmul(Side side, Gates gates, Tensor* x) override {
    Parameters& known = parameters_[{side, gates, scale_of(x)}];
    if (!known.weights) known = make_parameters(side, gates, scale_of(x));
    Tensor* sums = builder_.op_like(known.sums, FULLY_CONNECTED, {x, known.weights, known.bias});
    return known.row_scales ? builder_.op_like(known.result, MUL, {sums, known.row_scales}) : sums;
  }

  Tensor* binary(Signal result, OpCode code, Tensor* a, Tensor* b) override {
    const double finest =
        code == MUL ? kFinestProduct * scale_of(a) * range_of(b) : kFinestSum * std::max(range_of(a), range_of(b));
    if (const Tensor* state = state_of(result)) {
      if (finest <= range_of(state)) return combine(*state, code, a, b);
      return rescaled(combine(with_range(finest), code, a, b), *state);
    }
    const double reach = code == MUL ? range_of(a) * range_of(b) : kMargin * (range_of(a) + range_of(b));
    return combine(with_range(std::max(needed_range(result, reach), finest)), code, a, b);
  }

  Tensor* activate(Signal result, co_activation function, Tensor* x) override {
    const Tensor* state = state_of(result);
    Tensor* y = activated(function, x);
    return state ? rescaled(y, *state) : y;
  }

  Tensor* clip(Tensor* cell) override {
    const double bound = layer_.cell.cell_clip;
    if (bound >= range_of(cell)) return cell;  // its type clips it first
    Tensor* below = builder_.op_like(*cell, MINIMUM, {cell, scalar(bound, range_of(cell))});
    return builder_.op_like(*cell, MAXIMUM, {below, scalar(-bound, range_of(cell))});
  }

 private:
  struct Parameters {
    Tensor* weights = nullptr;
    Tensor* bias = nullptr;
    Tensor* row_scales = nullptr;  // as shares of the weights' one scale. Null if they are all equal
    TensorInfo sums, result;
  };

  const Tensor* state_of(Signal signal) const {
    return signal == Signal::kHidden ? layer_.final_state : signal == Signal::kCell ? layer_.final_cell : nullptr;
  }

  // Of a value that could be as large as `reach`. Beyond this range, what is computed from it saturates anyway.
  double needed_range(Signal signal, double reach) const {
    const co_recurrent_cell& cell = layer_.cell;
    const bool has_bounded_gates = cell.kind == CO_CELL_SIMPLE || saturates(cell.gate_activation);
    if (!has_bounded_gates) return reach;
    if (signal == Signal::kPreActivation && saturates(cell.candidate_activation)) return kSaturationRange;
    if (signal == Signal::kAdmitted) return kMargin * std::min(reach, 2 * range_of(layer_.final_cell));
    return reach;
  }

  Tensor* activated(co_activation function, Tensor* x) {
    if (function == CO_ACT_LINEAR) return x;
    if (function == CO_ACT_RELU) return builder_.op_like(*x, RELU, {x});
    // The kernels of the tables take no scale above 2.
    if (scale_of(x) > 2) x = rescaled(x, with_range(kLevels));
    if (function == CO_ACT_TANH) return builder_.op_like(with_range(1), TANH, {x});
    if (function == CO_ACT_SIGMOID) return builder_.op_like(with_range(1), LOGISTIC, {x});
    // A hard sigmoid is clipped below by the activation, and above by its type.
    const double slope = function == CO_ACT_HARD_SIGMOID_KERAS2 ? 1.0 / 5 : 1.0 / 6;
    const double range = std::max(1.0, kFinestProduct * scale_of(x));
    Tensor* line = builder_.op_like(with_range(range), MUL, {x, scalar(slope, 1)});
    return combine(with_range(1), ADD, line, scalar(0.5, 1), Activation::RELU);
  }

  Tensor* combine(const TensorInfo& like, OpCode code, Tensor* a, Tensor* b, Activation activation = Activation::NONE) {
    if (code == MUL) return builder_.op_like(like, MUL, {a, b});
    return builder_.op_like(like, code, {a, b},
                            {{"pot_scale_int16", false}, {"fused_activation_function", activation}});
  }

  Tensor* rescaled(Tensor* x, const TensorInfo& like) {
    if (x->type == like.type && same_quantization(*x, like)) return x;
    require(scale_of(x) < like.quantization->scale[0] * kLevels,
            "its scales are too far apart for TFLite's 16-bit kernels");
    return builder_.op_like(like, QUANTIZE, {x});
  }

  Tensor* constant(const std::vector<double>& values, double range) {
    std::vector<int16_t> stored;
    for (const double value : values) stored.push_back(saturate<int16_t>(std::llround(value / range * kLevels)));
    return constant_like(builder_, with_range(range), {std::ssize(values)}, Bytes::adopt(std::move(stored)));
  }

  Tensor* scalar(double value, double range) {
    Tensor*& known = scalars_[{value, range}];
    if (!known) known = constant({value}, range);
    return known;
  }

  Parameters make_parameters(Side side, Gates gates, double x_scale) {
    const bool is_input = side == Side::kInput;
    const Tensor& matrix = *(is_input ? layer_.input_weights : layer_.recurrent_weights);
    const SymmetricWeights weights(matrix, 0);
    const std::vector<float> all_biases =
        real_bias(is_input ? layer_.input_bias : layer_.recurrent_bias, matrix.shape[0]);
    const int64_t depth = matrix.shape[1];
    const int64_t first = gates.first * layer_.units();
    const int64_t count = gates.count * layer_.units();
    const std::span<const float> scales(weights.scales.data() + first, count);
    const double largest_scale = *std::max_element(scales.begin(), scales.end());
    require(*std::min_element(scales.begin(), scales.end()) > 0, "a row of its weights has the scale 0");

    // The bounds are in the units of the accumulator.
    std::vector<int64_t> biases;
    std::vector<double> shares;
    double sum_bound = kLevels;
    double result_bound = kLevels;
    for (int64_t row = 0; row < count; ++row) {
      const double bias = all_biases[first + row] / (x_scale * scales[row]);
      require(std::abs(bias) < 0x1p44, "its bias is too large for the scale of its weights");
      biases.push_back(std::llround(bias));
      shares.push_back(scales[row] / largest_scale);
      double bound = std::abs(bias);
      for (int64_t i = 0; i < depth; ++i) bound += kLevels * std::abs(weights.elements[(first + row) * depth + i]);
      sum_bound = std::max(sum_bound, bound);
      result_bound = std::max(result_bound, bound * shares.back());
    }

    const double unit = x_scale * largest_scale;
    Parameters made;
    made.weights = constant_like(builder_, with_scale(TensorType::INT8, largest_scale), {count, depth},
                                 matrix.data.slice(first * depth, count * depth));
    // Without a 64-bit bias, LiteRT sums in 32 bits.
    if (sum_bound > INT32_MAX || biases != std::vector<int64_t>(count))
      made.bias =
          constant_like(builder_, with_scale(TensorType::INT64, unit), {count}, Bytes::adopt(std::move(biases)));
    made.sums = with_range(kMargin * unit * sum_bound);
    if (shares == std::vector<double>(count, 1)) return made;
    made.row_scales = constant(shares, kLevels / INT16_MAX);
    made.result = with_range(kMargin * unit * std::max(result_bound, kFinestSum * sum_bound));
    return made;
  }

  std::map<std::tuple<Side, Gates, double>, Parameters> parameters_;
  std::map<std::pair<double, double>, Tensor*> scalars_;
};

}  // namespace

std::unique_ptr<Arithmetic> integer_arithmetic(Builder& builder, const RecurrentLayer& layer) {
  return std::make_unique<IntegerArithmetic>(builder, layer);
}

}  // namespace circleopt
