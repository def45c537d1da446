// TFLite's integer LSTM: 8-bit activations and weights, with 16-bit gates and cell state.
#include "ops/packing/descriptor.h"
#include "ops/recurrent/lstm.h"
#include "portable/scalar_q15.h"
#include "support/limits.h"

namespace circleopt::lstm {
namespace {

constexpr size_t kIntermediateCount = 5;    // the four gates before their layer norm, then the hidden value
constexpr float kUnitScale = 1.0f / 32768;  // of a gate after its activation

Affine intermediate(const Op& op, size_t index) {
  Value value;
  value.tensor = op.intermediates[index];
  value.type = TensorType::INT8;
  return affine_of(value);
}

// One matrix of the cell, and the way from its sums to the scale of its result.
class ScaledProduct {
 public:
  void prepare(const Call& call, size_t operand, float input_scale, float result_scale, const int32_t* bias) {
    const Value& weights = call.in(operand);
    outputs_ = weights.shape[0];
    depth_ = weights.shape[1];
    circleopt::prepare(weights_, call, weights, {outputs_, depth_});
    multiplier_ = Multiplier(affine_of(weights).scale * input_scale / result_scale);
    bias_ = bias;
    sums_ = call.scratch<int64_t>(outputs_);
  }

  void add_to(const int16_t* x, int16_t* y) const {
    weights_->multiply(0, x, 1, depth_, sums_, outputs_, true);
    for (int64_t i = 0; i < outputs_; ++i)
      y[i] = saturate<int16_t>(int64_t{y[i]} + multiplier_.apply(saturate<int32_t>(sums_[i] + (bias_ ? bias_[i] : 0))));
  }

 private:
  std::shared_ptr<IntegerWeights> weights_;
  int64_t outputs_ = 0, depth_ = 0;
  Multiplier multiplier_;
  const int32_t* bias_ = nullptr;
  int64_t* sums_ = nullptr;
};

class IntegerGate {
 public:
  void start(const Call& call, const Layout& layout, size_t gate) {
    const auto scale_of = [&](size_t operand) { return affine_of(call.in(operand)).scale; };
    const auto vector = [&](size_t operand) {
      return call.has(operand) ? IntegerWeights::elements(call, call.in(operand)) : nullptr;
    };
    cells_ = layout.cells;
    bias_ = integer_bias(call, kBiases + gate);
    peephole_ = vector(peephole_of(gate));
    norm_weights_ = vector(kNormWeights + gate);
    const float scale = norm_weights_ ? intermediate(call.op, gate).scale : kGateScale;
    from_input_.prepare(call, kInputWeights + gate, scale_of(0), scale, norm_weights_ ? nullptr : bias_);
    from_state_.prepare(call, kRecurrentWeights + gate, scale_of(kOutputState), scale, nullptr);
    if (peephole_) from_cell_ = Multiplier(scale_of(kCellState) * scale_of(peephole_of(gate)) / scale);
    if (norm_weights_) norm_scale_ = scale_of(kNormWeights + gate);
    values_ = call.scratch<int16_t>(cells_);
  }

  // The gate for one sample, after its activation.
  const int16_t* open(const int16_t* x, const int16_t* state, const int16_t* cell,
                      int32_t (*activation)(int32_t, int)) const {
    std::fill_n(values_, cells_, 0);
    from_input_.add_to(x, values_);
    from_state_.add_to(state, values_);
    for (int64_t i = 0; peephole_ && i < cells_; ++i)
      values_[i] = saturate<int16_t>(int64_t{values_[i]} + from_cell_.apply(peephole_[i] * cell[i]));
    if (norm_weights_) normalize();
    for (int64_t i = 0; i < cells_; ++i) values_[i] = static_cast<int16_t>(activation(values_[i], kGateBits));
    return values_;
  }

 private:
  // Means and normalized values have 10 more bits.
  void normalize() const {
    int64_t sum = 0, squares = 0;
    for (int64_t i = 0; i < cells_; ++i) {
      sum += values_[i];
      squares += values_[i] * values_[i];
    }
    const int64_t mean = sum * 1024 / cells_;
    const int64_t variance = (squares * ((1 << 20) / cells_) - mean * mean) / (1 << 20);
    const double min_variance = std::max(1.0, std::floor(10000.0 * norm_scale_));
    const Multiplier inverse_deviation(1 / std::sqrt(variance < 1 ? min_variance : static_cast<double>(variance)));
    const Multiplier to_gate(static_cast<double>(norm_scale_) / kGateScale);
    for (int64_t i = 0; i < cells_; ++i) {
      const int64_t normal = inverse_deviation.apply(static_cast<int32_t>(1024 * values_[i] - mean));
      const int64_t weighted = normal * norm_weights_[i] + bias_[i];
      values_[i] = saturate<int16_t>(to_gate.apply(saturate<int32_t>((weighted + (weighted > 0 ? 512 : -512)) / 1024)));
    }
  }

  ScaledProduct from_input_, from_state_;
  Multiplier from_cell_;
  float norm_scale_ = 0;
  int64_t cells_ = 0;
  const int32_t* bias_ = nullptr;
  const int16_t *peephole_ = nullptr, *norm_weights_ = nullptr;
  int16_t* values_ = nullptr;
};

struct IntegerCell {
  IntegerGate gates[kGateCount];
  ScaledProduct projection;
};

// What a clip option leaves of the stored values of a type.
Range<int32_t> clip_range(float clip, float scale, TensorType type) {
  const Range<int32_t> whole = range_of(type);
  const auto limit = clip > 0 ? static_cast<int32_t>(std::min(clip / scale, static_cast<float>(whole.high))) : 0;
  return limit > 0 ? Range<int32_t>{-limit, limit} : whole;
}

}  // namespace

IntegerScales::IntegerScales(const Op& op) {
  check(op.input(0)->type == TensorType::INT8 && op.input(kOutputState)->type == TensorType::INT8 &&
            op.input(kCellState)->type == TensorType::INT16,
        "an integer LSTM needs an INT8 input and output state, and an INT16 cell state");
  check(op.intermediates.size() == kIntermediateCount, "an integer LSTM needs ", kIntermediateCount,
        " intermediate tensors, not ", op.intermediates.size());
  check(op.input(kRecurrentWeights + kOutputGate)->rank() == 2,
        "an integer LSTM cannot have diagonal recurrent weights");
  check(op.activation() == Activation::TANH, "an integer LSTM must have the activation TANH");
  const float scale = affine_of(described(*op.input(kCellState))).scale, bits = -std::log2(scale);
  check(std::abs(bits - std::round(bits)) < 1e-3f && bits > 8.5f && bits < 15.5f,
        "the scale of the cell state must be a power of two from 2^-15 to 2^-9, not ", scale);
  cell_bits = static_cast<int>(std::lround(bits));
  cell_range = clip_range(op.float_option("cell_clip"), std::ldexp(1.0f, -cell_bits), TensorType::INT16);
  hidden = intermediate(op, kGateCount);
  to_hidden = Multiplier(kUnitScale / hidden.scale * kUnitScale);
}

void run_integer(Call& call, const Layout& layout) {
  const IntegerScales scales(call.op);
  const int cell_bits = scales.cell_bits;
  const Affine hidden_affine = scales.hidden, state_affine = affine_of(call.in(kOutputState));
  const bool projects = call.has(kProjection);
  const Range<int32_t> output_range =
      clip_range(projects ? call.op.float_option("proj_clip") : 0, affine_of(call.out()).scale, TensorType::INT8);

  IntegerCell& parts = call.cached<IntegerCell>([] { return std::make_shared<IntegerCell>(); });
  for (size_t gate = layout.first_gate; gate < kGateCount; ++gate) parts.gates[gate].start(call, layout, gate);
  if (projects)
    parts.projection.prepare(call, kProjection, hidden_affine.scale, state_affine.scale,
                             integer_bias(call, kProjectionBias));

  const int16_t* input = IntegerWeights::elements(call, call.in(0));
  int16_t *states = load_centered_state(call, kOutputState), *cells = load_centered_state(call, kCellState);
  int16_t* hidden = call.scratch<int16_t>(layout.cells);
  for (int64_t turn = 0; turn < layout.rows(); ++turn) {
    poll_interrupt();
    const int64_t sample = turn % layout.batch,
                  row = layout.first_row(turn / layout.batch) + sample * layout.row_step();
    int16_t *state = states + sample * layout.outputs, *cell = cells + sample * layout.cells;
    const auto open = [&](Gate gate) {
      return parts.gates[gate].open(input + row * layout.width, state, cell,
                                    gate == kCellGate ? co_q15_tanh : co_q15_logistic);
    };
    const int16_t* admit = layout.first_gate == kInputGate ? open(kInputGate) : nullptr;
    const int16_t *forget = open(kForgetGate), *candidate = open(kCellGate);
    for (int64_t i = 0; i < layout.cells; ++i) {
      const int32_t added = rounding_shift_right((admit ? admit[i] : 32767 - forget[i]) * candidate[i], 30 - cell_bits);
      cell[i] = static_cast<int16_t>(scales.cell_range.clamp(rounding_shift_right(forget[i] * cell[i], 15) + added));
    }
    const int16_t* reveal = open(kOutputGate);
    for (int64_t i = 0; i < layout.cells; ++i) {
      const int64_t scaled = scales.to_hidden.apply(reveal[i] * co_q15_tanh(cell[i], cell_bits));
      hidden[i] = static_cast<int16_t>(saturate<int8_t>(scaled + hidden_affine.zero_point) - hidden_affine.zero_point);
    }
    std::fill_n(state, layout.outputs, 0);
    if (projects) parts.projection.add_to(hidden, state);
    for (int64_t i = 0; i < layout.outputs; ++i) {
      const int32_t stored =
          output_range.clamp(projects ? state[i] + state_affine.zero_point : hidden[i] + hidden_affine.zero_point);
      call.out().as<int8_t>()[row * layout.outputs + i] = static_cast<int8_t>(stored);
      state[i] = static_cast<int16_t>(stored - state_affine.zero_point);
    }
  }
  store_centered_state(call, kOutputState, states);
  store_centered_state(call, kCellState, cells);
}

}  // namespace circleopt::lstm
