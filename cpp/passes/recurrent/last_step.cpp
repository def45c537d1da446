#include "passes/recurrent/last_step.h"

#include <algorithm>

#include "ir/constants.h"
#include "ops/recurrent/layer.h"
#include "ops/tensor/slicing.h"
#include "passes/layout/layout.h"
#include "recurrent/recognize/sequence.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;
using Axis = std::optional<size_t>;

// The axis of which `pick` takes only the last entry, or only the first, if it takes all of the others.
Axis picked_axis(const Op& pick, bool first) {
  const Shape& shape = pick.input(0)->shape;
  // Where the size is unknown, a slice calls its last index -1.
  const auto wanted = [&](size_t axis) { return first ? 0 : std::max<int64_t>(shape[axis], 0) - 1; };
  if (pick.code == UNPACK) {
    const size_t axis = normalize_axis(pick.int_option("axis"), shape.size());
    const Tensor* picked = first ? pick.outputs().front() : pick.outputs().back();
    const auto is_other = [&](const Tensor* row) { return row->is_used() && row != picked; };
    return std::none_of(pick.outputs().begin(), pick.outputs().end(), is_other) ? Axis(axis) : std::nullopt;
  }
  if (pick.code == GATHER) {
    const size_t axis = normalize_axis(pick.int_option("axis"), shape.size());
    const bool is_wanted = wanted(axis) >= 0 && constant_ints(pick.input(1)) == std::vector{wanted(axis)};
    return is_wanted && pick.int_option("batch_dims") == 0 ? Axis(axis) : std::nullopt;
  }
  const std::optional<Slicing> slicing = slicing_of(pick);
  Axis found;
  for (size_t axis = 0; slicing && axis < shape.size(); ++axis) {
    const AxisSlice& taken = slicing->axes[axis];
    if (taken.takes_all(shape[axis])) continue;
    if (found || taken.size != 1 || taken.begin != wanted(axis)) return std::nullopt;
    found = axis;
  }
  return found;
}

// The axis of the input that `move` turns into `axis`, neither cut nor joined with another.
Axis axis_before(const Op& move, size_t axis) {
  if (const std::optional<layout::Order> order = layout::order_of(&move)) return (*order)[axis];
  const Shape &from = move.input(0)->shape, &to = move.output()->shape;
  for (size_t i = 0; i < from.size(); ++i)
    if (from[i] == to[axis] && element_count(from, 0, i) == element_count(to, 0, axis)) return i;
  return std::nullopt;
}

// The step of `sequence` that is computed last, if that is its first or its last along `time`, as asked. Else null.
Tensor* final_state_of(Rewriter& rewriter, const Tensor* sequence, size_t time, bool first) {
  const Op* op = sequence->producer();
  if (is_recurrent_layer(*op)) {
    const RecurrentLayer layer = RecurrentLayer::of(*op);
    const bool ends_in_state = !layer.mask || (layer.cell.mask == CO_MASK_REPEAT && !layer.initial_state);
    const bool fits = sequence == layer.sequence && time == layer.time_axis() && first == layer.cell.backward;
    return fits && ends_in_state ? layer.final_state : nullptr;
  }
  if (op->code != GRU || time != 0 || first || !op->int_option("return_sequences")) return nullptr;
  for (const Tensor* operand : op->inputs())
    if (operand && operand->is_variable) return nullptr;  // it may have changed by the time of the pick
  return rewriter.copy(*op, op->inputs(), {{"return_sequences", false}})->output();
}

// For a sequence of rank 3, whose sizes may be unknown, behind the transposes and reversals that recognition leaves.
Tensor* through_arrangement(Rewriter& rewriter, Tensor* x, size_t time, bool first) {
  if (x->rank() != 3 || time > 1) return nullptr;
  const Arrangement arrangement = arrangement_of(x, time);
  const Op* op = arrangement.source->producer();
  if (!op || !is_recurrent_layer(*op)) return nullptr;
  return final_state_of(rewriter, arrangement.source, arrangement.time_axis, first != arrangement.is_reversed);
}

// For a static sequence behind any reshapes and transposes that only the pick reads.
Tensor* through_moves(Rewriter& rewriter, const Tensor* x, Axis time, bool first) {
  const auto is_plain = [](const Tensor* tensor) {
    return tensor->producer() && tensor->producer()->is_checked && tensor->has_one_use() &&
           tensor->has_static_shape() && element_count(tensor->shape) > 0;
  };
  if (!is_plain(x)) return nullptr;
  std::vector<std::pair<const Op*, size_t>> moves;  // from the last, each with the time axis of its result
  while (time && (layout::is_reshape(x->producer()) || layout::order_of(x->producer()))) {
    const Op& move = *x->producer();
    moves.emplace_back(&move, *time);
    x = move.input(0);
    time = is_plain(x) ? axis_before(move, *time) : std::nullopt;
  }
  Tensor* last = time ? final_state_of(rewriter, x, *time, first) : nullptr;
  for (auto step = moves.rbegin(); last && step != moves.rend(); ++step) {
    const auto& [move, axis] = *step;
    const std::optional<layout::Order> order = layout::order_of(move);
    if (!order) continue;
    Shape shape = move->input(0)->shape;
    shape[(*order)[axis]] = 1;
    if (!layout::moves_no_data(shape, *order)) last = rewriter.transpose(rewriter.reshape(last, shape), *order);
  }
  return last;
}

Outcome keep_final_step(const Match& match, Rewriter& rewriter) {
  const Op& pick = match.root();
  Tensor* x = pick.input(0);
  if (x->type != TensorType::FLOAT32 || !x->producer() || !pick.output()) return skip();
  for (const bool first : {false, true}) {
    const Axis time = picked_axis(pick, first);
    if (!time) continue;
    Tensor* last = through_arrangement(rewriter, x, *time, first);
    if (!last && pick.output()->has_static_shape()) last = through_moves(rewriter, x, time, first);
    if (!last) continue;
    std::vector<Tensor*> values(pick.outputs().size());
    (first ? values.front() : values.back()) = rewriter.reshape(last, pick.output()->shape);
    return Outcome(values).saying("the layer gives only its last state");
  }
  return skip();
}

}  // namespace

Rule last_step_rule() {
  return {pattern::op_among({SLICE, STRIDED_SLICE, GATHER, UNPACK}), keep_final_step, /*may_retype=*/true};
}

}  // namespace circleopt
