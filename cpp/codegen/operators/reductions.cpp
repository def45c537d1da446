// Operators that combine many elements: reductions, softmaxes and normalizations.
#include "codegen/operators/parameters.h"
#include "ir/constants.h"
#include "ops/core/operands.h"

namespace circleopt::codegen {
namespace {

using enum BuiltinOperator;

// What a reduction starts from, and how it takes in one more element.
struct Fold {
  std::string start, next;
};

Fold fold_of(OpCode code, TensorType type, Lowering& out) {
  if (code == REDUCE_ANY) return {"0", "(@0 | @1) != 0"};
  if (code == REDUCE_ALL) return {"1", "@0 != 0 && @1 != 0"};
  if (type == TensorType::FLOAT32) {
    out.include("scalar_float");
    if (code == REDUCE_MAX) return {"-INFINITY", "co_maximum(@0, @1)"};
    if (code == REDUCE_MIN) return {"INFINITY", "co_minimum(@0, @1)"};
    return code == REDUCE_PROD ? Fold{"1", "@0 * @1"} : Fold{"0", "@0 + @1"};
  }
  out.include("scalar_integer");
  const auto call = [&](std::string_view name) { return text("(", c_type(type), ")co_int_", name, "(@0, @1)"); };
  const bool is_wide = type == TensorType::INT64;
  if (code == REDUCE_MAX) return {literal(is_wide ? INT64_MIN : int64_t{range_of(type).low}), call("maximum")};
  if (code == REDUCE_MIN) return {literal(is_wide ? INT64_MAX : int64_t{range_of(type).high}), call("minimum")};
  return code == REDUCE_PROD ? Fold{"1", call("mul")} : Fold{"0", call("add")};
}

// The totals are updated in the order of the input, so a sequence can be reduced while it is made.
void reduce(const Op& op, Lowering& out) {
  const Tensor& input = *op.input(0);
  const std::optional<std::vector<int64_t>> axes = constant_ints(op.input(1));
  check(axes.has_value(), "its axes are not constant");
  Shape kept = input.shape;
  for (int64_t axis : *axes)
    if (!kept.empty()) kept[normalize_axis(axis, kept.size())] = 1;
  const int64_t count = element_count(kept), terms = element_count(input.shape) / std::max<int64_t>(count, 1);

  const bool is_real = input.type == TensorType::FLOAT32, is_scaled = is_quantized(described(input));
  check(op.code != REDUCE_PROD || !is_scaled, "it is quantized");
  const bool rescales = is_scaled && (op.code == SUM || op.code == MEAN);
  const bool widens = rescales || (op.code == MEAN && !is_real);
  const bool fits_32_bits = is_scaled && terms <= INT32_MAX >> bit_width(input.type);
  const Operand result = out.result(op.output());
  const Operand totals =
      widens ? out.temporary("sums", fits_32_bits ? TensorType::INT32 : TensorType::INT64, count) : result;
  const Fold fold = fold_of(op.code, totals.type, out);
  out.fill(totals, fold.start);
  out.add({.space = input.shape,
           .accesses = {totals.at(View(kept).broadcast_to(input.shape)), out.operand(&input).at(View(input.shape))},
           .code = text("@0 = ", fold.next, ";")});
  if (op.code != MEAN && !rescales) return;

  const int64_t divisor = op.code == MEAN ? std::max<int64_t>(terms, 1) : 1;
  std::string finish =
      is_real ? (terms ? text("@1 / ", literal(static_cast<float>(terms))) : "NAN") : text("@1 / ", divisor);
  if (rescales) {
    const co_rescale_params params = rescale_params(described(input), described(*op.output()), terms, divisor);
    out.include("rescale");
    finish = text("co_rescale(", out.describe("co_rescale_params", fields_of(params)), ", @1)");
  }
  out.add({.space = {count},
           .accesses = {result.rows(1), totals.rows(1)},
           .code = text("@0 = ", is_real ? finish : text("(", c_type(result.type), ")(", finish, ")"), ";")});
}

// The lines of a tensor along one axis, over the space [outer, inner].
struct AxisLines {
  AxisLines(const Shape& shape, size_t axis)
      : outer(element_count(shape, 0, axis)), size(shape[axis]), inner(element_count(shape, axis + 1)) {}
  Access of(Operand operand) const { return operand.at({size * inner, 1}, size == 0 ? 0 : (size - 1) * inner + 1); }
  std::string element(std::string_view pointer, std::string_view index) const {
    return text("(", pointer, ")[", index, inner == 1 ? "" : text(" * ", inner), "]");
  }
  int64_t outer, size, inner;
};

AxisLines lines_along_operand(const Op& op) {
  const std::optional<int64_t> axis = constant_int(op.input(1));
  check(axis.has_value(), "its axis is not constant");
  return {op.input(0)->shape, normalize_axis(*axis, op.input(0)->rank())};
}

// Of equal elements, the first wins.
void arg_extreme(const Op& op, Lowering& out) {
  const AxisLines lines = lines_along_operand(op);
  out.add({.space = {lines.outer, lines.inner},
           .accesses = {out.result(op.output()).at({lines.inner, 1}, 1), lines.of(out.operand(op.input(0)))},
           .code = text("@0 = 0;\nfor (int32_t k = 1; k < ", lines.size, "; ++k) {\n  if (", lines.element("$1", "k"),
                        op.code == ARG_MAX ? " > " : " < ", lines.element("$1", "@0"), ") @0 = k;\n}")});
}

void cumsum(const Op& op, Lowering& out) {
  const AxisLines lines = lines_along_operand(op);
  if (lines.size == 0) return void(out.result(op.output()));
  const Operand input = out.operand(op.input(0)), result = out.result(op.output());
  const bool is_reverse = op.int_option("reverse"), is_exclusive = op.int_option("exclusive");
  const std::string first = text(is_reverse ? lines.size - 1 : 0), previous = is_reverse ? "(k + 1)" : "(k - 1)";
  const std::string loop = is_reverse ? text("for (int32_t k = ", lines.size - 2, "; k >= 0; --k) ")
                                      : text("for (int32_t k = 1; k < ", lines.size, "; ++k) ");
  const std::string total = lines.element("$0", previous), term = lines.element("$1", is_exclusive ? previous : "k");
  const bool is_real = input.type == TensorType::FLOAT32;
  if (!is_real) out.include("scalar_integer");
  const std::string sum =
      is_real ? text(total, " + ", term) : text("(", c_type(input.type), ")co_int_add(", total, ", ", term, ")");
  out.add({.space = {lines.outer, lines.inner},
           .accesses = {lines.of(result), lines.of(input)},
           .code = text(lines.element("$0", first), " = ", is_exclusive ? "0" : lines.element("$1", first), ";\n", loop,
                        lines.element("$0", "k"), " = ", sum, ";")});
}

// A kernel that takes each line in turn. `extras` follow the result and the input.
void for_each_line(const Op& op, const AxisLines& lines, const std::string& code, Lowering& out,
                   const std::vector<Access>& extras = {}) {
  Step step{.space = {lines.outer, lines.inner},
            .accesses = {lines.of(out.result(op.output())), lines.of(out.operand(op.input(0)))},
            .code = code,
            .is_in_place = true};
  step.accesses.insert(step.accesses.end(), extras.begin(), extras.end());
  out.add(std::move(step));
}

AxisLines rows_of(const Op& op) { return {op.input(0)->shape, op.input(0)->rank() - 1}; }

void softmax(const Op& op, Lowering& out) {
  const Value input = described(*op.input(0)), output = described(*op.output());
  const float beta = op.code == SOFTMAX ? op.float_option("beta") : 1;
  const auto narrow = op.code == SOFTMAX ? softmax_8_params(input, beta, output) : std::nullopt;
  const auto wide = op.code == SOFTMAX ? softmax_16_params(input, beta, output) : std::nullopt;
  const auto table = [&](const int16_t* entries) {
    return out.name_of(out.constant("table", TensorType::INT16, std::vector(entries, entries + kSoftmaxTableSize)));
  };
  std::string call;
  if (narrow) {
    call = "co_softmax_8(" + out.describe("co_softmax_8_params", {{"input", spelled(narrow->input)},
                                                                  {"output", spelled(narrow->output)},
                                                                  {"size", narrow->size},
                                                                  {"to_exponent", spelled(narrow->to_exponent)},
                                                                  {"least_difference", narrow->least_difference}});
  } else if (wide) {
    call =
        "co_softmax_16(" + out.describe("co_softmax_16_params", {{"size", wide->size},
                                                                 {"to_exponent", spelled(wide->to_exponent)},
                                                                 {"exp_table", table(wide->exp_table)},
                                                                 {"reciprocal_table", table(wide->reciprocal_table)}});
  } else {
    const Fields fields = {{"input", format_of(*op.input(0))},
                           {"output", format_of(*op.output())},
                           {"size", input.shape.back()},
                           {"beta", beta}};
    call = text("co_", lower_case(op.name()), "(", out.describe("co_softmax_params", fields));
  }
  out.include(narrow || wide ? "softmax_integer" : "softmax");
  for_each_line(op, rows_of(op), call + ", $1, $0);", out);
}

std::string normalization_params(const Op& op, const AxisLines& lines, float epsilon, Lowering& out) {
  const Range<float> range = activation_range(op.activation());
  out.include("normalization");
  return out.describe("co_normalization_params", {{"input", format_of(*op.input(0))},
                                                  {"output", format_of(*op.output())},
                                                  {"size", lines.size},
                                                  {"step", lines.inner},
                                                  {"epsilon", epsilon},
                                                  {"low", range.low},
                                                  {"high", range.high}});
}

void l2_normalization(const Op& op, Lowering& out) {
  constexpr float kMinNorm = 1e-6f;
  const std::string params = normalization_params(op, rows_of(op), kMinNorm, out);
  for_each_line(op, rows_of(op), text("co_l2_normalization(", params, ", $1, $0);"), out);
}

// A factor or an offset with an element for each of `count`, where the operator may give one for all.
Operand spread(const Tensor* tensor, int64_t count, Lowering& out) {
  const Operand given = real_operand(tensor, out);
  if (given.count == count) return given;
  return out.constant("constant", TensorType::FLOAT32, std::vector(count, constant_reals(*tensor, "single factor")[0]));
}

void rms_norm(const Op& op, Lowering& out) {
  const AxisLines rows = rows_of(op);
  const std::string params = normalization_params(op, rows, op.float_option("epsilon"), out);
  for_each_line(op, rows, text("co_rms_norm(", params, ", $1, $2, $0);"), out,
                {spread(op.input(1), rows.size, out).whole()});
}

// Rank 4 is [N, H, W, C], and rank 3 is [N, C, D].
void instance_norm(const Op& op, Lowering& out) {
  const Shape& shape = op.input(0)->shape;
  const bool channels_last = shape.size() == 4;
  const int64_t channels = shape[channels_last ? 3 : 1];
  const int64_t size = channels_last ? shape[1] * shape[2] : shape[2], step = channels_last ? channels : 1;
  const std::string params = normalization_params(op, {{size, step}, 0}, op.float_option("epsilon"), out);
  const auto planes = [&](Operand operand) {
    return operand.at({size * channels, channels_last ? 1 : size}, size == 0 ? 0 : (size - 1) * step + 1);
  };
  out.add(
      {.space = {shape[0], channels},
       .accesses = {planes(out.result(op.output())), planes(out.operand(op.input(0))),
                    spread(op.input(1), channels, out).at({0, 1}, 1), spread(op.input(2), channels, out).at({0, 1}, 1)},
       .code = text("co_instance_norm(", params, ", $1, @2, @3, $0);"),
       .is_in_place = true});
}

const RegisterEmitters kEmitters = {
    {SUM, reduce},
    {MEAN, reduce},
    {REDUCE_PROD, reduce},
    {REDUCE_MAX, reduce},
    {REDUCE_MIN, reduce},
    {REDUCE_ANY, reduce},
    {REDUCE_ALL, reduce},
    {ARG_MAX, arg_extreme},
    {ARG_MIN, arg_extreme},
    {CUMSUM, cumsum},
    {SOFTMAX, softmax},
    {LOG_SOFTMAX, softmax},
    {L2_NORMALIZATION, l2_normalization},
    {RMS_NORM, rms_norm},
    {INSTANCE_NORM, instance_norm},
};

}  // namespace
}  // namespace circleopt::codegen
