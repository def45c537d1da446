// Drops operators that only round or bound a value: quantization, and the guard on an index.
#include "ir/constants.h"
#include "ops/core/fixed_point.h"
#include "passes/layout/layout.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;
using namespace pattern;

Pattern quantize(Pattern input) { return op(QUANTIZE, {std::move(input)}).with_quantized(); }
Pattern dequantize(Pattern input) { return op(DEQUANTIZE, {std::move(input)}).with_quantized(); }
Pattern real(std::string name) {
  return any(std::move(name)).where([](const Tensor& tensor) { return tensor.type == TensorType::FLOAT32; });
}

Outcome just_x(const Match& m, Rewriter&) {
  layout::check_stands_for(*m["x"], *m.root().output());
  return m["x"];
}

Outcome x_if_quantized_alike(const Match& m, Rewriter& rewriter) {
  const Tensor &x = *m["x"], &result = *m.root().output();
  return x.type == result.type && x.is_quantized() && same_quantization(x, result) ? just_x(m, rewriter) : skip();
}

// The real numbers that a quantized tensor can hold.
struct Grid {
  explicit Grid(const Tensor& tensor) {
    layout::check_free_of_axes(tensor);
    if (!tensor.is_quantized() || !is_integer(tensor.type)) decline(quote(tensor.name), " has no scale");
    const Quantization& q = *tensor.quantization;
    const double zero_point = q.zero_point.empty() ? 0 : static_cast<double>(q.zero_point[0]);
    step = q.scale[0];
    low = (range_of(tensor.type).low - zero_point) * step;
    high = (range_of(tensor.type).high - zero_point) * step;
  }
  double step, low, high;
};

Outcome quantize_once(const Match& m, Rewriter& rewriter) {
  const Tensor &x = *m["x"], &middle = *m["middle"], &result = *m.root().output();
  const Grid first(middle), second(result);
  const double slack = second.step / 2;
  if (!(first.step <= second.step && first.low <= second.low + slack && first.high >= second.high - slack))
    return decline(quote(middle.name), " is coarser or narrower than the result, so the values would change");
  const bool has_kernel = x.type == TensorType::FLOAT32 || x.type == middle.type || middle.type == result.type ||
                          bit_width(x.type) == bit_width(result.type);
  if (!has_kernel) return decline("not every runtime can QUANTIZE from ", x.type, " to ", result.type);
  return rewriter.op_like(result, QUANTIZE, {m["x"]});
}

Outcome keep_second_precision(const Match& m, Rewriter& rewriter) {
  if (m["first"]->type == m.root().output()->type)
    return decline("both steps quantize to ", m["first"]->type, ", so the precision is not mixed");
  return rewriter.copy(m.root(), {m["x"]})->output();
}

Outcome drop_gather_guard(const Match& m, Rewriter& rewriter) {
  const Tensor& table = *m["table"];
  const int64_t size = table.shape[normalize_axis(m.root().int_option("axis"), table.rank())];
  if (size <= 0 || constant_int(m["modulus"]) != size)
    return decline("the modulus is not provably the size of the axis that is gathered");
  if (m["shift"] && constant_int(m["shift"]).value_or(1) % size != 0)
    return decline("what is added to the indices is not a multiple of the modulus");
  return rewriter.copy(m.root(), {m["table"], m["indices"]})->output();
}

std::vector<Rule> redundant_quantize_rules() {
  return {{quantize(any("x")), x_if_quantized_alike},
          {quantize(dequantize(any("x")).shared()), x_if_quantized_alike},
          {quantize(quantize(any("x")).shared().as("middle")), quantize_once}};
}

std::vector<Rule> gather_guard_rules() {
  const Pattern unshifted =
      any("indices").where([](const Tensor& t) { return !t.producer() || t.producer()->code != ADD; });
  const Pattern shifted = op(ADD, {any("indices"), constant("shift")}).shared();
  const Pattern guarded = op(FLOOR_MOD, {either({shifted, unshifted}), constant("modulus")}).shared();
  return {{op(GATHER, {any("table"), guarded}).with_quantized(), drop_gather_guard}};
}

RegisterPass dropping(std::string name, std::string help, std::function<std::vector<Rule>()> rules) {
  return RegisterPass(
      {.name = std::move(name), .help = std::move(help), .effect = Pass::Effect::kChangesValues, .rules = rules});
}

const RegisterPass kPasses[] = {
    RegisterPass({.name = "remove_redundant_quantize",
                  .help = "Drop a QUANTIZE that changes nothing, and the first of two in a row if that moves no value "
                          "by more than one step.",
                  .rules = redundant_quantize_rules}),
    dropping("remove_fakequant", "Drop FAKE_QUANT, so that values are no longer rounded and clamped.",
             [] { return std::vector<Rule>{{op(FAKE_QUANT, {any("x")}), just_x}}; }),
    dropping("remove_quantdequant", "Drop a QUANTIZE with the DEQUANTIZE after it, so that values stay real.",
             [] { return std::vector<Rule>{{dequantize(quantize(real("x")).shared()), just_x}}; }),
    dropping("remove_qdq_for_mpo",
             "Drop a QUANTIZE and DEQUANTIZE whose result is quantized again to another type, as between operators of "
             "mixed precision.",
             [] {
               const Pattern first = quantize(real("x")).shared().as("first");
               return std::vector<Rule>{{quantize(dequantize(first).shared()), keep_second_precision}};
             }),
    dropping("remove_gather_guard",
             "Drop the ADD and FLOOR_MOD that wrap a GATHER's indices, which must then be in range and not negative.",
             gather_guard_rules),
};

}  // namespace
}  // namespace circleopt
