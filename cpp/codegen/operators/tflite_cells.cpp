// TFLite's own stateful operators that are no recurrent layer of ours: its integer LSTM, and SVDF.
#include "codegen/operators/parameters.h"
#include "codegen/operators/product.h"
#include "ir/constants.h"
#include "ops/recurrent/lstm.h"
#include "portable/paths.h"

namespace circleopt::codegen {
namespace {

// A copy that a kernel updates in place. If the operand is a variable, the caller then assigns it.
Operand working_state(const Tensor& state, std::string_view role, Lowering& out) {
  const Operand copy = out.temporary(role, state.type, element_count(state.shape));
  out.copy(copy, out.operand(&state));
  return copy;
}

void keep_state(const Tensor& state, Operand value, Lowering& out) {
  if (state.is_variable) out.assign_variable(state, value);
}

// The fields of a co_lstm_s8_projection, whose four matrices are the operands from `first_weights` on.
void add_projection(const Op& op, size_t first_weights, const Tensor& vector, const std::string& name,
                    PackedLayer& packed) {
  const Affine from = affine_of(described(vector));
  const int64_t units = op.input(first_weights)->shape[0], depth = op.input(first_weights)->shape[1];
  std::vector<int8_t> weights;
  std::vector<int64_t> terms;
  std::vector<int32_t> multipliers;
  for (size_t gate = 0; gate < lstm::kGateCount; ++gate) {
    const Tensor& tensor = *op.input(first_weights + gate);
    const SymmetricWeights matrix(tensor, 0);
    weights.insert(weights.end(), matrix.elements.begin(), matrix.elements.end());
    const Multiplier multiplier(affine_of(described(tensor)).scale * from.scale / lstm::kGateScale);
    multipliers.insert(multipliers.end(), {multiplier.mantissa, multiplier.shift});
    const auto bias = first_weights == lstm::kInputWeights ? constant_ints(op.input(lstm::kBiases + gate))
                                                           : std::vector<int64_t>(units);
    check(bias.has_value(), "its bias is no integer constant");
    terms.insert(terms.end(), bias->begin(), bias->end());
  }
  const std::vector<int64_t> gates = {0, 1, 2, 3};
  const Matrix<int8_t> matrix{4 * int64_t{co_padded(units)}, depth, padded_groups(weights, gates, units, depth)};
  check(largest_row_norm(matrix) * 512 <= INT32_MAX, "a sum of its ", depth, " products could overflow 32 bits");
  const int64_t limit = INT32_MAX - 128 * largest_row_norm(matrix);
  terms = padded_groups(terms, gates, units);
  std::vector<int32_t> bias;
  for (int64_t row = 0; row < matrix.rows; ++row)
    bias.push_back(
        static_cast<int32_t>(std::clamp(terms[row] - from.zero_point * row_sum(matrix.row(row)), -limit, limit)));
  packed.fields.push_back({name + ".depth", depth});
  packed.fields.push_back({name + ".weights", pack_int8(matrix, 1)});
  packed.fields.push_back({name + ".bias", bias});
  packed.fields.push_back({name + ".multipliers", multipliers});
}

void integer_lstm(const Op& op, Lowering& out) {
  using namespace lstm;
  const Tensor& input = *op.input(0);
  check(input.type == TensorType::INT8, "it takes ", input.type, " and was not recognized as a recurrent layer");
  check(op.input(kInputWeights + kInputGate), "its input gate is coupled to its forget gate");
  check(
      !op.input(peephole_of(kForgetGate)) && !op.input(peephole_of(kInputGate)) && !op.input(peephole_of(kOutputGate)),
      "it has peepholes");
  check(!op.input(kProjection), "it projects its output");
  for (size_t gate = 0; gate < kGateCount; ++gate) check(!op.input(kNormWeights + gate), "it normalizes its gates");
  const IntegerScales scales(op);

  const Tensor &state = *op.input(kOutputState), &cell = *op.input(kCellState);
  const int64_t units = op.output()->shape.back(), features = input.shape.back();
  PackedLayer packed;
  packed.headers = {"portable/lstm_s8.h"};
  packed.type = "co_lstm_s8_layer";
  packed.fields = {{"units", units},
                   {"cell_bits", int64_t{scales.cell_bits}},
                   {"cell_low", int64_t{scales.cell_range.low}},
                   {"cell_high", int64_t{scales.cell_range.high}},
                   {"to_state", spelled(to_c(scales.to_hidden))},
                   {"state_zero_point", int64_t{scales.hidden.zero_point}}};
  add_projection(op, kInputWeights, input, "input", packed);
  add_projection(op, kRecurrentWeights, state, "recurrent", packed);

  const bool is_one_step = op.code == OpCode::LSTM, is_time_major = is_one_step || op.int_option("time_major");
  const Shape space = {is_one_step ? 1 : input.shape[0], input.shape.end()[-2]};
  const std::vector<int64_t> by_row = {is_time_major ? 0 : units, is_time_major ? units : 0};
  const Operand h = working_state(state, "state", out), c = working_state(cell, "cell", out);
  const int64_t scratch_bytes = 32 * int64_t{co_padded(units)} + 2 * co_padded(std::max(features, units));
  out.layer().multiply_adds = element_count(space) * 4 * units * (features + units);
  out.add({.space = space,
           .accesses = {out.result(op.output()).at({space[1] * units, units}, units),
                        out.operand(&input).at({space[1] * features, features}, features), written(h.at(by_row, units)),
                        written(c.at(by_row, units)), out.scratch(scratch_bytes)},
           .code = text("co_lstm_step_s8(", out.describe(packed), ", $1, $2, $3, $4);\nmemcpy($0, $2, ", units, ");"),
           .order = Step::Order::kForward});
  keep_state(state, h, out);
  keep_state(cell, c, out);
}

// As in LiteRT and TFLite Micro, an integer output's range stands in for the activation.
void svdf(const Op& op, Lowering& out) {
  const Tensor &input = *op.input(0), &feature_weights = *op.input(1), &time_weights = *op.input(2);
  const Tensor &state = *op.input(4), &output = *op.output();
  const bool is_real = input.type == TensorType::FLOAT32;
  check(!time_weights.is_quantized() || time_weights.quantization->scale.size() == 1, "its filters differ in scale");
  const Activation activation = is_real ? op.activation() : Activation::NONE;
  const Product features{input, feature_weights, state, nullptr, Activation::NONE, 0, "CO_ROUND_TWICE"};
  const Product filters{state, time_weights, output, op.input(3), activation, 0, "CO_ROUND_TWICE"};
  const int64_t batch = output.shape[0], units = output.shape[1], depth = input.shape[1];
  const int64_t remembered = element_count(time_weights.shape);
  Fields fields = {
      {"depth", depth}, {"units", units}, {"rank", op.int_option("rank")}, {"memory", time_weights.shape[1]}};
  std::ranges::move(features.fields("features", out), std::back_inserter(fields));
  std::ranges::move(filters.fields("filters", out), std::back_inserter(fields));

  const Operand past = working_state(state, "state", out);
  out.include("svdf");
  out.layer().multiply_adds = batch * (element_count(feature_weights.shape) + remembered);
  out.add({.space = {batch},
           .accesses = {out.result(&output).rows(units), out.operand(&input).rows(depth),
                        out.operand(&feature_weights).whole(), out.operand(&time_weights).whole(),
                        filters.real_bias(out), written(past.rows(remembered))},
           .code = text("co_svdf(", out.describe("co_svdf_params", fields), ", $1, $2, $3, $4, $5, $0);")});
  keep_state(state, past, out);
}

const RegisterEmitters kEmitters = {
    {OpCode::UNIDIRECTIONAL_SEQUENCE_LSTM, integer_lstm},
    {OpCode::LSTM, integer_lstm},
    {OpCode::SVDF, svdf},
};

}  // namespace
}  // namespace circleopt::codegen
