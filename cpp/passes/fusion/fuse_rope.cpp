// Rotary position embedding: x * cos + concat(-x2, x1) * sin, where x1 and x2 are the halves of the last axis.
#include "ops/tensor/slicing.h"
#include "passes/fusion/algebra.h"

namespace circleopt::algebra {
namespace {

Pattern rope() {
  const Pattern x = any("x"), part = op_among({SLICE, STRIDED_SLICE, SPLIT_V}, {x}) | op(SPLIT, {any(), x});
  const Pattern rotated = op(CONCATENATION, {-part.as("second"), part.as("first")}).as("rotated");
  return (x * any("cos") + rotated * any("sin")).with_activation();
}

// Whether `part`, which is cut from x, is half number `which` of its last axis.
bool is_half(const Tensor& part, const Tensor& x, size_t which) {
  Shape half = x.shape;
  half.back() /= 2;
  if (x.shape.back() <= 0 || x.shape.back() % 2 != 0 || !same_shape(part.shape, half)) return false;
  const Op& cut = *part.producer();
  if (cut.code == SPLIT || cut.code == SPLIT_V) return cut.outputs().size() == 2 && cut.output(which) == &part;
  const std::optional<Slicing> slicing = slicing_of(cut);
  if (!slicing) return false;
  for (size_t axis = 0; axis + 1 < x.rank(); ++axis)
    if (!slicing->axes[axis].takes_all(x.shape[axis]) || slicing->axes[axis].shrunk) return false;
  const AxisSlice& last = slicing->axes.back();
  return last.stride == 1 && last.size == half.back() && last.begin == static_cast<int64_t>(which) * half.back();
}

Outcome make_rope(const Match& match, Rewriter& rewriter) {
  Tensor* x = match["x"];
  check_float(*x);
  if (x->rank() != 4) return decline("ROPE takes rank 4, not the shape ", x->shape);
  const Op& join = *match.op("rotated");
  if (join.inputs().size() != 2 || normalize_axis(join.int_option("axis"), join.output()->rank()) != 3 ||
      !is_half(*match["first"], *x, 0) || !is_half(*match["second"], *x, 1))
    return decline(join.describe(), " does not swap the halves of the last axis");
  for (const Tensor* table : {match["sin"], match["cos"]})
    if (table->rank() == 0 || table->shape.back() != x->shape.back() || !keeps_shape(*x, *table))
      return decline("the table ", quote(table->name), " of shape ", table->shape, " does not fit ", x->shape);
  Tensor* result = rewriter.op(ROPE, {x, match["sin"], match["cos"]}, {{"mode", RoPEMode::GPT_NEOX}});
  return activated(rewriter, result, clamp_of(match.root()));
}

const RegisterPass kRope({
    .name = "fuse_rope",
    .help = "Replace the formula of a rotary position embedding over the halves of the last axis by ROPE.",
    .stage = Pass::Stage::kRecognize,
    .new_intermediates = true,
    .rules = one_rule(rope, make_rope),
});

}  // namespace
}  // namespace circleopt::algebra
