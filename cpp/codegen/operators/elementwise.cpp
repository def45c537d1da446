// Elementwise operators with broadcasting, each as one C expression. They mirror the kernels of ops/math.
#include <numeric>

#include "codegen/operators/parameters.h"
#include "codegen/operators/product.h"
#include "interpreter/interpreter.h"
#include "ir/constants.h"
#include "ops/core/operands.h"

namespace circleopt::codegen {
namespace {

using enum BuiltinOperator;

Value input_of(const Op& op, size_t index = 0) { return described(*op.input(index)); }
Value output_of(const Op& op) { return described(*op.output()); }

// In `expression`, @1 is an element of the first input. `shapes` overrides the shapes that the inputs broadcast from.
void map(const Op& op, Lowering& out, const std::string& expression, const std::vector<Shape>& shapes = {}) {
  const Shape& space = op.output()->shape;
  std::vector<Access> accesses(1);
  for (size_t i = 0; i < op.inputs().size(); ++i) {
    Shape shape = i < shapes.size() ? shapes[i] : op.input(i)->shape;
    if (element_count(shape) == 1) shape.clear();
    accesses.push_back(out.operand(op.input(i)).at(View(shape).broadcast_to(space)));
  }
  const Operand result = out.result(op.output());
  accesses[0] = result.at(View(space));
  const std::string cast = result.type == TensorType::FLOAT32 ? "" : text("(", c_type(result.type), ")");
  out.add({.space = space, .accesses = accesses, .code = text("@0 = ", cast, expression, ";"), .is_in_place = true});
}

std::string with_operands(std::string_view pattern, const std::string& a, const std::string& b = "") {
  std::string expression;
  for (const char c : pattern) expression += c == 'A' ? a : c == 'B' ? b : std::string(1, c);
  return expression;
}

// A and B are the operands. An operator that plain integers lack has no second form.
struct Formula {
  std::string_view real, integer = {};
};

const std::map<OpCode, Formula> kFormulas = {
    {ADD, {"A + B", "co_int_add(A, B)"}},
    {SUB, {"A - B", "co_int_sub(A, B)"}},
    {MUL, {"A * B", "co_int_mul(A, B)"}},
    {DIV, {"A / B", "co_int_div(A, B)"}},
    {SQUARED_DIFFERENCE, {"co_square(A - B)", "co_int_squared_difference(A, B)"}},
    {POW, {"powf(A, B)"}},
    {ATAN2, {"atan2f(A, B)"}},
    {FLOOR_DIV, {"co_floor_div(A, B)", "co_int_floor_div(A, B)"}},
    {FLOOR_MOD, {"co_floor_mod(A, B)", "co_int_floor_mod(A, B)"}},
    {MAXIMUM, {"co_maximum(A, B)", "co_int_maximum(A, B)"}},
    {MINIMUM, {"co_minimum(A, B)", "co_int_minimum(A, B)"}},
    {PRELU, {"co_prelu(A, B)"}},
    {ABS, {"fabsf(A)", "co_int_abs(A)"}},
    {NEG, {"-A", "co_int_neg(A)"}},
    {SIGN, {"co_sign(A)", "co_int_sign(A)"}},
    {SQUARE, {"co_square(A)", "co_int_square(A)"}},
    {EXP, {"expf(A)"}},
    {LOG, {"logf(A)"}},
    {SQRT, {"sqrtf(A)"}},
    {RSQRT, {"co_rsqrt(A)"}},
    {SIN, {"sinf(A)"}},
    {COS, {"cosf(A)"}},
    {FLOOR, {"floorf(A)"}},
    {CEIL, {"ceilf(A)"}},
    {ROUND, {"nearbyintf(A)"}},
    {LOGISTIC, {"co_logistic(A)"}},
    {TANH, {"tanhf(A)"}},
    {ELU, {"co_elu(A)"}},
    {GELU, {"co_gelu(A)"}},
    {HARD_SWISH, {"co_hard_swish(A)"}},
};

// On the stored numbers, whatever their scales.
void plain(const Op& op, Lowering& out) {
  const Formula& formula = kFormulas.at(op.code);
  const TensorType type = op.input(0)->type;
  if (type == TensorType::FLOAT32) {
    out.include("scalar_float");
    return map(op, out, activated(with_operands(formula.real, "@1", "@2"), op.activation()));
  }
  check(is_integer(type) && !formula.integer.empty(), "it takes ", type);
  out.include("scalar_integer");
  std::string expression = with_operands(formula.integer, "@1", "@2");
  if (op.activation() != Activation::NONE) {
    const Range<float> range = activation_range(op.activation());
    const int64_t high = std::isinf(range.high) ? INT64_MAX : static_cast<int64_t>(range.high);
    expression =
        text("co_int_clip((", c_type(type), ")", expression, ", ", static_cast<int64_t>(range.low), ", ", high, ")");
  }
  map(op, out, expression);
}

// In float. A quantized result is the real one, rounded.
void through_reals(const Op& op, Lowering& out, std::string_view formula) {
  out.include("scalar_float");
  if (op.input(0)->type == TensorType::FLOAT32) return map(op, out, with_operands(formula, "@1", "@2"));
  check(is_quantized(input_of(op)), "it takes ", op.input(0)->type);
  out.include("real");
  const std::string a = dequantized("@1", affine_of(input_of(op)));
  const std::string b = op.input(1) ? dequantized("@2", affine_of(input_of(op, 1))) : "";
  const Range<int32_t> range = activation_range(op.activation(), output_of(op));
  map(op, out, quantized(with_operands(formula, a, b), affine_of(output_of(op)), range));
}

void arithmetic(const Op& op, Lowering& out) {
  const Value a = input_of(op), b = input_of(op, 1), result = output_of(op);
  if (!is_quantized(a)) return plain(op, out);
  if (op.code == DIV || op.code == POW) return through_reals(op, out, kFormulas.at(op.code).real);
  const co_binary_params p = op.code == MUL                  ? product_params(op, a, b, result)
                             : op.code == SQUARED_DIFFERENCE ? squared_difference_params(a, b, result)
                                                             : sum_params(op, a, b, result);
  out.include("scalar_quantized");
  const std::string params = out.describe("co_binary_params", {{"a_zero_point", p.a_zero_point},
                                                               {"b_zero_point", p.b_zero_point},
                                                               {"headroom", p.headroom},
                                                               {"from_a", spelled(p.from_a)},
                                                               {"from_b", spelled(p.from_b)},
                                                               {"to_output", spelled(p.to_output)},
                                                               {"output", spelled(p.output)}});
  map(op, out, text("co_quantized_", lower_case(op.name()), "(", params, ", @1, @2)"));
}

// A function of 8 quantized bits is a table, which the interpreter fills. Returns false for any other operand.
bool tabulate(const Op& op, Lowering& out) {
  const Tensor& input = *op.input(0);
  if (!is_quantized(described(input)) || bit_width(input.type) != 8) return false;
  std::vector<uint8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  Model model;
  Graph& graph = *model.add_graph();
  Tensor* all = graph.add_tensor(
      {.type = input.type, .shape = {256}, .data = Bytes::adopt(bytes), .quantization = input.quantization});
  Tensor* results =
      graph.add_tensor({.type = op.output()->type, .shape = {256}, .quantization = op.output()->quantization});
  const Array table = evaluate(*graph.add_op(op, {all}, {results}))[0];
  const Operand constant = out.constant("table", table.type, table.data);
  map(op, out, text(out.name_of(constant), "[(uint8_t)@1]"));
  return true;
}

void unary(const Op& op, Lowering& out) {
  if (tabulate(op, out)) return;
  if (!is_quantized(input_of(op)) && op.input(0)->type != TensorType::FLOAT32) return plain(op, out);
  const bool is_tanh_gelu = op.code == GELU && op.int_option("approximate");
  through_reals(op, out, is_tanh_gelu ? "co_tanh_gelu(A)" : kFormulas.at(op.code).real);
}

void sigmoid(const Op& op, Lowering& out) {
  const auto p = sigmoid_s16_params(input_of(op), output_of(op));
  if (!p) return unary(op, out);
  out.include("scalar_sigmoid_s16");
  const Operand table = out.constant("table", TensorType::UINT16, std::vector(p->table, p->table + kSigmoidTableSize));
  const std::string params = out.describe("co_sigmoid_s16_params",
                                          {{"table", out.name_of(table)}, {"factor", p->factor}, {"shift", p->shift}});
  map(op, out, text("co_", lower_case(op.name()), "_s16(", params, ", @1)"));
}

void two_slopes(const Op& op, Lowering& out, Affine slope, std::string_view stored_slope, Range<float> limits) {
  const co_slopes_params p = slopes_params(input_of(op), slope, limits, output_of(op));
  out.include("scalar_quantized");
  const std::string params = out.describe("co_slopes_params", {{"input_zero_point", p.input_zero_point},
                                                               {"slope_zero_point", p.slope_zero_point},
                                                               {"above", spelled(p.above)},
                                                               {"below", spelled(p.below)},
                                                               {"output", spelled(p.output)}});
  map(op, out, text("co_quantized_prelu(", params, ", @1, ", stored_slope, ")"));
}

void relu(const Op& op, Lowering& out) {
  if (tabulate(op, out)) return;
  const Range<float> limits{op.code == RELU_N1_TO_1 ? -1.0f : 0.0f, op.code == RELU    ? INFINITY
                                                                    : op.code == RELU6 ? 6
                                                                                       : 1};
  if (is_quantized(input_of(op))) return two_slopes(op, out, {}, "1", limits);
  through_reals(op, out, text("co_clip(A, ", literal(limits.low), ", ", literal(limits.high), ")"));
}

void leaky_relu(const Op& op, Lowering& out) {
  if (tabulate(op, out)) return;
  const float alpha = op.float_option("alpha");
  check(std::isfinite(alpha), "its alpha is ", alpha);
  if (!is_quantized(input_of(op))) return through_reals(op, out, text("co_prelu(A, ", literal(alpha), ")"));
  two_slopes(op, out, {std::abs(alpha)}, alpha < 0 ? "-1" : "1", activation_range(Activation::NONE));
}

void prelu(const Op& op, Lowering& out) {
  if (is_quantized(input_of(op)))
    return two_slopes(op, out, affine_of(input_of(op, 1)), "@2", activation_range(Activation::NONE));
  check(op.input(1)->type == op.input(0)->type, "its slopes are ", op.input(1)->type);
  plain(op, out);
}

void quantize(const Op& op, Lowering& out) {
  const Value input = input_of(op), result = output_of(op);
  check(is_quantized(result) || (result.type == TensorType::INT32 && is_quantized(input)), "it gives ", result.type);
  if (input.type == TensorType::FLOAT32) {
    out.include("real");
    return map(op, out, quantized("@1", affine_of(result), range_of(result.type)));
  }
  out.include("rescale");
  map(op, out,
      text("co_rescale(", out.describe("co_rescale_params", fields_of(rescale_params(input, result))), ", @1)"));
}

void dequantize(const Op& op, Lowering& out) {
  if (&stored_weights(*op.output()) != op.output()) return;
  // Refused, so that it is folded: the result would otherwise take RAM, and be computed in every call.
  check(!op.input(0)->is_stored(), "its operand is a constant");
  out.include("real");
  map(op, out, dequantized("@1", affine_of(input_of(op))));
}

void fake_quant(const Op& op, Lowering& out) {
  const FakeQuantGrid grid = fake_quant_grid(op);
  check(std::isfinite(grid.scale), "its range is not finite");
  through_reals(op, out,
                text("co_fake_quant(A, ", literal(grid.low), ", ", literal(grid.high), ", ", literal(grid.scale), ")"));
}

void cast(const Op& op, Lowering& out) {
  const TensorType from = op.input(0)->type, to = op.output()->type;
  if (to == TensorType::BOOL || from == TensorType::BOOL) return map(op, out, "(@1 != 0)");
  if (to == TensorType::FLOAT32) return map(op, out, "(float)@1");
  if (from != TensorType::FLOAT32) return map(op, out, "@1");
  out.include("scalar_integer");
  const bool is_wide = to == TensorType::INT64;
  const int64_t low = is_wide ? INT64_MIN : range_of(to).low, high = is_wide ? INT64_MAX : range_of(to).high;
  map(op, out, text("co_int_from_float(@1, ", literal(low), ", ", literal(high), ")"));
}

// Through functions, since compilers warn of a comparison whose outcome they can tell from the operands' types.
void compare(const Op& op, Lowering& out) {
  std::string operands[] = {"@1", "@2"};
  if (is_quantized(input_of(op)) && is_quantized(input_of(op, 1))) {
    out.include("scalar_quantized");
    for (size_t i : {0, 1}) {
      const co_comparable_params p = comparable_params(input_of(op, i), input_of(op, 1 - i));
      const Fields fields = {{"zero_point", p.zero_point}, {"multiplier", spelled(p.multiplier)}};
      operands[i] = text("co_comparable(", out.describe("co_comparable_params", fields), ", ", operands[i], ")");
    }
  }
  out.include("scalar_compare");
  const std::string_view prefix = op.input(0)->type == TensorType::FLOAT32 ? "co_" : "co_int_";
  map(op, out, text(prefix, lower_case(op.name()), "(", operands[0], ", ", operands[1], ")"));
}

void logical(const Op& op, Lowering& out) {
  map(op, out,
      op.code == LOGICAL_NOT   ? "(@1 == 0)"
      : op.code == LOGICAL_AND ? "(@1 != 0 && @2 != 0)"
                               : "((@1 | @2) != 0)");
}

// SELECT's condition may be a vector that runs along the first axis.
void select(const Op& op, Lowering& out) {
  Shape condition = op.input(0)->shape;
  if (op.code == SELECT && condition.size() == 1) condition.resize(std::max<size_t>(op.input(1)->rank(), 1), 1);
  map(op, out, "(@1 != 0 ? @2 : @3)", {condition});
}

const RegisterEmitters kEmitters = {
    {ADD, arithmetic},
    {SUB, arithmetic},
    {MUL, arithmetic},
    {DIV, arithmetic},
    {POW, arithmetic},
    {SQUARED_DIFFERENCE, arithmetic},
    {ATAN2, plain},
    {FLOOR_DIV, plain},
    {FLOOR_MOD, plain},
    {MAXIMUM, plain},
    {MINIMUM, plain},
    {ABS, unary},
    {NEG, unary},
    {SIGN, unary},
    {SQUARE, unary},
    {EXP, unary},
    {LOG, unary},
    {SQRT, unary},
    {RSQRT, unary},
    {SIN, unary},
    {COS, unary},
    {FLOOR, unary},
    {CEIL, unary},
    {ROUND, unary},
    {ELU, unary},
    {GELU, unary},
    {HARD_SWISH, unary},
    {LOGISTIC, sigmoid},
    {TANH, sigmoid},
    {RELU, relu},
    {RELU6, relu},
    {RELU_0_TO_1, relu},
    {RELU_N1_TO_1, relu},
    {LEAKY_RELU, leaky_relu},
    {PRELU, prelu},
    {QUANTIZE, quantize},
    {DEQUANTIZE, dequantize},
    {FAKE_QUANT, fake_quant},
    {CAST, cast},
    {LESS, compare},
    {LESS_EQUAL, compare},
    {GREATER, compare},
    {GREATER_EQUAL, compare},
    {EQUAL, compare},
    {NOT_EQUAL, compare},
    {LOGICAL_AND, logical},
    {LOGICAL_OR, logical},
    {LOGICAL_NOT, logical},
    {SELECT, select},
    {SELECT_V2, select},
};

}  // namespace
}  // namespace circleopt::codegen
