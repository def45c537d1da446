// Packs a recurrent layer for portable/recurrent_int.h, which describes the formats. "Bits" are fractional bits.
//
// A pre-activation is two projections and a bias. Each projection is kept within 2^29 for any vector, and the bias
// within 2^29, so their sum cannot overflow. The format is the finest that allows this, and needs no calibration.
#include "ops/packing/gates.h"
#include "portable/recurrent_int.h"

namespace circleopt {
namespace {

constexpr int kFinestStateBits = 19;  // the tanh table is indexed by Q27 and Q28, and an LSTM's cell has 8 guard bits
constexpr int kFinestSumBits = 24;
constexpr int kFewestSumBits = 8;
constexpr int kBoundedGateBits = 30, kUnboundedGateBits = 24;
constexpr int32_t kActivationLimit = 1 << 29;

bool is_bounded(co_activation activation) { return activation != CO_ACT_LINEAR && activation != CO_ACT_RELU; }

int state_bits(const Tensor& state) {
  const Affine affine = affine_of(described(state));
  int exponent;
  const bool is_power_of_two = std::frexp(affine.scale, &exponent) == 0.5f;
  check(is_power_of_two && 1 - exponent <= kFinestStateBits && affine.zero_point == 0,
        "a state needs the zero point 0, and a scale that is a power of two from 2^-", kFinestStateBits, " up, not ",
        affine.scale);
  return 1 - exponent;
}

// The most bits with which `magnitude` stays within 2^limit.
int bits_within(double magnitude, int limit) {
  check(std::isfinite(magnitude), "its scales or its biases are not finite");
  return magnitude > 0 ? limit - 1 - std::ilogb(magnitude) : kFinestSumBits;
}

int32_t to_fixed(double value, int bits) { return saturate<int32_t>(std::llround(std::ldexp(value, bits))); }

template <class Real>
std::vector<int32_t> to_fixed(const std::vector<Real>& values, int bits) {
  std::vector<int32_t> fixed;
  for (const Real value : values) fixed.push_back(to_fixed(value, bits));
  return fixed;
}

template <class Real>
double largest_magnitude(const std::vector<Real>& values) {
  double largest = 0;
  for (const Real value : values) largest = std::isnan(value) ? INFINITY : std::max<double>(largest, std::abs(value));
  return largest;
}

struct Projection {
  // The vector's elements have `vector_scale` and `vector_bytes`.
  Projection(const SymmetricWeights& weights, const std::vector<int64_t>& gates, int64_t units, double vector_scale,
             int64_t vector_bytes)
      : vector_bytes(vector_bytes) {
    const int64_t depth = std::ssize(weights.elements) / std::ssize(weights.scales);
    matrix = {std::ssize(gates) * co_padded(units), depth, padded_groups(weights.elements, gates, units, depth)};
    int64_t bound = largest_row_norm(matrix) << (8 * vector_bytes - 1);
    for (; bound > INT32_MAX; bound /= 2) ++dropped_bits;
    check(dropped_bits <= 8 * (vector_bytes - 1), "a sum of its ", depth, " products could overflow 32 bits");
    while (bound << (shift + 1) <= INT32_MAX) ++shift;
    for (const float scale : padded_groups(weights.scales, gates, units))
      factors.push_back(std::ldexp(vector_scale * scale, dropped_bits - shift));
  }

  int finest_bits() const { return bits_within(largest_magnitude(factors) * 0x1p32, 30); }
  int64_t scratch_bytes() const { return 4 * matrix.rows + (dropped_bits ? 4 : 2) * co_padded(matrix.depth); }

  void store(const FieldSetter& set, co_int_projection& projection, int bits) const {
    CO_SET(set, projection.rows, matrix.rows);
    CO_SET(set, projection.depth, matrix.depth);
    CO_SET(set, projection.weights, pack_int8(matrix, vector_bytes));
    CO_SET(set, projection.multipliers, to_fixed(factors, bits + 32));
    CO_SET(set, projection.shift, shift);
    CO_SET(set, projection.dropped_bits, dropped_bits);
  }

  int64_t vector_bytes;
  Matrix<int8_t> matrix;
  int dropped_bits = 0, shift = 0;
  std::vector<double> factors;  // from a shifted sum to a real number
};

void set_activation(const FieldSetter& set, co_int_activation& to, co_activation activation, int bits_in,
                    int bits_out) {
  // A longer shift gives the same result.
  const auto set_shifts = [&](int in, int out) {
    CO_SET(set, to.shift_in, std::clamp(in, 0, 31));
    CO_SET(set, to.shift_out, std::clamp(out, 0, 31));
  };
  if (activation == CO_ACT_TANH) return set_shifts(28 - bits_in, 31 - bits_out);
  CO_SET(set, to.offset, is_bounded(activation) ? to_fixed(0.5, bits_out) : 0);
  if (activation == CO_ACT_SIGMOID) return set_shifts(27 - bits_in, 32 - bits_out);

  const double slope = activation == CO_ACT_HARD_SIGMOID_KERAS2 ? 0.2 : is_bounded(activation) ? 1.0 / 6 : 1;
  const Multiplier multiplier(slope);
  const int exponent = multiplier.shift + 1 + bits_out - bits_in;  // high_mul by the mantissa halves the factor
  set_shifts(exponent, -exponent);
  CO_SET(set, to.slope, multiplier.mantissa);
  CO_SET(set, to.low, activation == CO_ACT_LINEAR ? -kActivationLimit : 0);
  CO_SET(set, to.high, is_bounded(activation) ? to_fixed(1, bits_out) : kActivationLimit);
}

void set_output(const FieldSetter& set, co_recurrent_int_layer& step, const Tensor& sequence, int bits) {
  const Affine output = affine_of(described(sequence));
  const double factor = std::min(std::ldexp(1.0, -bits) / output.scale, 32767.0);
  const int shift = std::min(bits_within(factor * 0x1p16, 31), 30);
  CO_SET(set, step.output_multiplier, to_fixed(factor, 16 + shift));
  CO_SET(set, step.output_shift, shift);
  CO_SET(set, step.output_zero_point, output.zero_point);
}

}  // namespace

PackedLayer pack_integer_recurrent(const RecurrentLayer& layer) {
  const co_recurrent_cell& cell = layer.cell;
  const PackedGates gates(layer);
  const bool is_lstm = cell.kind == CO_CELL_LSTM, resets_after = !gates.candidate_bias.empty();
  const int h_bits = state_bits(*layer.final_state), c_bits = is_lstm ? state_bits(*layer.final_cell) : h_bits;
  const int gate_bits = is_bounded(cell.gate_activation) ? kBoundedGateBits : kUnboundedGateBits;
  const int lost_bits = 32 - gate_bits, guard_bits = CO_GUARD_BITS - lost_bits;
  // r * h must fit an int16 although r may reach 32.
  const int reset_bits = cell.reset_after || is_bounded(cell.gate_activation) ? h_bits : h_bits - 5;

  const Affine x = affine_of(described(*layer.input));
  const int64_t input_bytes = layer.input->type == TensorType::INT8 ? 1 : 2;
  const SymmetricWeights w(*layer.input_weights, 0), u(*layer.recurrent_weights, 0);
  Projection input(w, gates.input, cell.units, x.scale, input_bytes);
  const Projection recurrent(u, gates.recurrent, cell.units, std::ldexp(1.0, -h_bits), 2);
  const Projection candidate(u, gates.candidate, cell.units, std::ldexp(1.0, -reset_bits), 2);

  std::vector<double> bias(gates.bias.begin(), gates.bias.end());
  const std::vector<float> scales = padded_groups(w.scales, gates.input, cell.units);
  for (int64_t row = 0; row < input.matrix.rows; ++row)
    bias[row] -= static_cast<double>(x.zero_point * row_sum(input.matrix.row(row))) * x.scale * scales[row];
  const int bits =
      std::min({kFinestSumBits, input.finest_bits(), recurrent.finest_bits(), candidate.finest_bits(),
                bits_within(largest_magnitude(bias), 29), bits_within(largest_magnitude(gates.candidate_bias), 29)});
  check(bits >= std::min({kFewestSumBits, h_bits - 4, c_bits - 4}), "its pre-activations could reach 2^", 29 - bits,
        ", which leaves too few bits for their fractions");

  // The reset gate's product with Un h loses bits, and the candidate's other terms are made to match it.
  for (int64_t row = 2 * gates.padded_units; resets_after && row < input.matrix.rows; ++row) {
    input.factors[row] = std::ldexp(input.factors[row], -lost_bits);
    bias[row] = std::ldexp(bias[row], -lost_bits);
  }

  PackedLayer packed;
  packed.headers = {"portable/recurrent_int.h"};
  packed.type = "co_recurrent_int_layer";
  packed.function = gates.step_name + "int";
  packed.output_function = text("co_recurrent_output_s", bit_width(layer.sequence->type));
  packed.scratch_bytes =
      gates.sum_bytes() + std::max({input.scratch_bytes(), recurrent.scratch_bytes(), candidate.scratch_bytes()});

  const FieldSetter set(packed);
  auto& step = packed.descriptor.emplace<co_recurrent_int_layer>();
  CO_SET(set, step.units, cell.units);
  CO_SET(set, step.input_bytes, input_bytes);
  input.store(set.inside("input"), step.input, bits);
  recurrent.store(set.inside("recurrent"), step.recurrent, bits);
  if (cell.kind == CO_CELL_GRU) candidate.store(set.inside("candidate"), step.candidate, bits);
  CO_SET(set, step.bias, to_fixed(bias, bits));
  if (resets_after) CO_SET(set, step.candidate_bias, to_fixed(gates.candidate_bias, bits));
  if (cell.kind != CO_CELL_SIMPLE) {
    set_activation(set.inside("gate_activation"), step.gate_activation, cell.gate_activation, bits, gate_bits);
    CO_SET(set, step.lost_bits, lost_bits);
  }
  set_activation(set.inside("candidate_activation"), step.candidate_activation, cell.candidate_activation,
                 resets_after ? bits - lost_bits : bits, c_bits + CO_GUARD_BITS);
  if (cell.kind == CO_CELL_GRU && !resets_after) CO_SET(set, step.reset_shift, guard_bits + h_bits - reset_bits);
  if (is_lstm) {
    set_activation(set.inside("output_activation"), step.output_activation, cell.output_activation, c_bits + guard_bits,
                   h_bits + CO_GUARD_BITS);
    const double range = std::ldexp(1.0, 15 - c_bits);
    const double limit = cell.cell_clip > 0 ? std::min<double>(cell.cell_clip, range) : range;
    CO_SET(set, step.cell_limit, to_fixed(limit, c_bits + guard_bits));
  }
  set_output(set, step, *layer.sequence, h_bits);
  return packed;
}

}  // namespace circleopt
