// LSTM and UNIDIRECTIONAL_SEQUENCE_LSTM: the shape rule, and the float and hybrid kernel.
#include "ops/recurrent/lstm.h"

#include "support/limits.h"

namespace circleopt::lstm {

Layout::Layout(const Call& call) : Sequence(call, call.op.code == OpCode::LSTM) {
  const bool is_one_step = call.op.code == OpCode::LSTM;
  check(!is_one_step || call.op.int_option("kernel_type") == 0, "only the FULL kernel type is supported");
  check(call.inputs.size() == 20 || call.inputs.size() == 24, "it takes 20 or 24 operands, not ", call.inputs.size());
  first_gate = call.has(kInputWeights + kInputGate) ? kInputGate : kForgetGate;
  is_diagonal =
      call.op.code == OpCode::UNIDIRECTIONAL_SEQUENCE_LSTM && call.op.int_option("diagonal_recurrent_tensors");
  check_rank(call.in(kInputWeights + kOutputGate), 2, "input weights");
  outputs = cells = call.in(kInputWeights + kOutputGate).shape[0];
  if (call.has(kProjection)) {
    check_shape(call.in(kProjection), {kUnknown, cells}, "projection weights");
    outputs = call.in(kProjection).shape[0];
    if (call.has(kProjectionBias)) check_size(call.in(kProjectionBias), outputs, "projection bias");
  }
  check(cells != 0 && outputs != 0, "its weights are empty");
  check(!is_diagonal || dims_fit(cells, outputs), "diagonal recurrent weights need as many outputs as cells");
  for (size_t gate = first_gate; gate < kGateCount; ++gate) {
    check_shape(call.in(kInputWeights + gate), {cells, width}, "input weights");
    check_shape(call.in(kRecurrentWeights + gate), is_diagonal ? Shape{cells} : Shape{cells, outputs},
                "recurrent weights");
    check_size(call.in(kBiases + gate), cells, "bias of a gate");
    if (call.has(peephole_of(gate))) check_size(call.in(peephole_of(gate)), cells, "peephole weights");
    if (call.has(kNormWeights + gate)) check_size(call.in(kNormWeights + gate), cells, "layer norm weights");
  }
  check_size(call.in(kOutputState), element_count({batch, outputs}), "output state");
  check_size(call.in(kCellState), element_count({batch, cells}), "cell state");
}

namespace {

void lstm_shape(Call& call) { call.set(0, with_width(call, Layout(call).outputs)); }

void normalize(float* values, int64_t count) {
  constexpr double kEpsilon = 1e-8;
  double mean = 0, variance = 0;
  for (int64_t i = 0; i < count; ++i) mean += values[i];
  mean /= static_cast<double>(count);
  for (int64_t i = 0; i < count; ++i) variance += (values[i] - mean) * (values[i] - mean);
  const double factor = 1 / std::sqrt(variance / static_cast<double>(count) + kEpsilon);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>((values[i] - mean) * factor);
}

Range<float> clip_range(float clip) {
  return clip > 0 ? Range<float>{-clip, clip} : activation_range(Activation::NONE);
}

const float* optional_vector(const Call& call, size_t operand) {
  return call.has(operand) ? FloatWeights::elements(call, call.in(operand)) : nullptr;
}

class FloatGate {
 public:
  // Takes the input's share for all steps in one product.
  void start(const Call& call, const Layout& layout, size_t gate, const float* input) {
    from_input_.prepare(call, kInputWeights + gate, layout.rows());
    input_terms_ = call.scratch<float>(element_count({layout.rows(), layout.cells}));
    from_input_.apply(input, layout.rows(), input_terms_);
    if (!layout.is_diagonal) from_state_.prepare(call, kRecurrentWeights + gate, layout.batch);
    diagonal_ = layout.is_diagonal ? optional_vector(call, kRecurrentWeights + gate) : nullptr;
    bias_ = optional_vector(call, kBiases + gate);
    peephole_ = optional_vector(call, peephole_of(gate));
    norm_weights_ = optional_vector(call, kNormWeights + gate);
    values_ = call.scratch<float>(layout.batch * layout.cells);
  }

  // The gate at one step, before its activation.
  float* sum(const Layout& layout, int64_t step, const float* state, const float* cell) const {
    const int64_t cells = layout.cells;
    if (!diagonal_) from_state_.apply(state, layout.batch, values_);
    for (int64_t sample = 0; sample < layout.batch; ++sample) {
      float* row = values_ + sample * cells;
      const float* terms = input_terms_ + (layout.first_row(step) + sample * layout.row_step()) * cells;
      for (int64_t i = 0; i < cells; ++i) {
        row[i] = terms[i] + (diagonal_ ? diagonal_[i] * state[sample * cells + i] : row[i]);
        if (peephole_) row[i] += peephole_[i] * cell[sample * cells + i];
      }
      if (norm_weights_) normalize(row, cells);
      for (int64_t i = 0; i < cells; ++i) row[i] = (norm_weights_ ? row[i] * norm_weights_[i] : row[i]) + bias_[i];
    }
    return values_;
  }

 private:
  Projection from_input_, from_state_;
  float *input_terms_ = nullptr, *values_ = nullptr;
  const float *diagonal_ = nullptr, *bias_ = nullptr, *peephole_ = nullptr, *norm_weights_ = nullptr;
};

struct FloatCell {
  FloatGate gates[kGateCount];
  Projection projection;
};

void run_float(Call& call, const Layout& layout) {
  FloatCell& parts = call.cached<FloatCell>([] { return std::make_shared<FloatCell>(); });
  const float* input = real_input(call, call.in(0));
  for (size_t gate = layout.first_gate; gate < kGateCount; ++gate) parts.gates[gate].start(call, layout, gate, input);
  if (call.has(kProjection)) parts.projection.prepare(call, kProjection, layout.batch);
  const float* projection_bias = call.has(kProjection) ? optional_vector(call, kProjectionBias) : nullptr;
  const Activation activation = call.op.activation();
  const Range<float> cell_range = clip_range(call.op.float_option("cell_clip"));
  const Range<float> projection_range = clip_range(call.op.float_option("proj_clip"));

  const int64_t count = layout.batch * layout.cells, outputs = layout.outputs;
  float *state = load_real_state(call, kOutputState), *cell = load_real_state(call, kCellState);
  float *hidden = call.has(kProjection) ? call.scratch<float>(count) : state, *y = real_output(call, call.out());
  for (int64_t step = 0; step < layout.steps; ++step) {
    poll_interrupt();
    const auto sum = [&](Gate gate) { return parts.gates[gate].sum(layout, step, state, cell); };
    const float *admit = layout.first_gate == kInputGate ? sum(kInputGate) : nullptr, *forget = sum(kForgetGate);
    float* candidate = sum(kCellGate);
    activate(activation, candidate, count);
    for (int64_t i = 0; i < count; ++i) {
      const float kept = logistic(forget[i]);
      cell[i] = cell_range.clamp(kept * cell[i] + (admit ? logistic(admit[i]) : 1 - kept) * candidate[i]);
    }
    const float* reveal = sum(kOutputGate);
    std::copy_n(cell, count, hidden);
    activate(activation, hidden, count);
    for (int64_t i = 0; i < count; ++i) hidden[i] *= logistic(reveal[i]);
    if (call.has(kProjection)) {
      parts.projection.apply(hidden, layout.batch, state);
      add_bias_and_clamp(state, layout.batch * outputs, outputs, projection_bias, projection_range);
    }
    for (int64_t sample = 0; sample < layout.batch; ++sample)
      std::copy_n(state + sample * outputs, outputs,
                  y + (layout.first_row(step) + sample * layout.row_step()) * outputs);
  }
  store_real_state(call, kOutputState, state);
  store_real_state(call, kCellState, cell);
  store_reals(y, call.out());
}

void run(Call& call) {
  if (call.out().count() > 0) (is_quantized_type(call.out().type) ? run_integer : run_float)(call, Layout(call));
}

const RegisterOps kOps = {
    {OpCode::LSTM, {lstm_shape, run, kWritesState}},
    {OpCode::UNIDIRECTIONAL_SEQUENCE_LSTM, {lstm_shape, run, kWritesState}},
};

}  // namespace
}  // namespace circleopt::lstm
