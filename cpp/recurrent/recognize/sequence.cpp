// Builds and looks through sequences, as sequence.h shows. Steps that were cut from one tensor are never joined again:
//
//   x -> SLICE, SLICE, SLICE, as the steps of a layer    =>    x -> RESHAPE
#include "recurrent/recognize/sequence.h"

#include <algorithm>

#include "ir/constants.h"
#include "support/decline.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

// Where one of the two axes has size 1, converters write a RESHAPE.
bool exchanges_time_and_batch(const Op& op) {
  const Shape& from = op.input(0)->shape;
  if (op.code == TRANSPOSE) return constant_ints(op.input(1)) == Shape{1, 0, 2};
  return op.code == RESHAPE && (from[0] == 1 || from[1] == 1) &&
         same_shape(op.output()->shape, {from[1], from[0], from[2]});
}

bool reverses(const Op& op, size_t axis) {
  const std::optional<int64_t> given = op.code == REVERSE_V2 ? constant_int(op.input(1)) : std::nullopt;
  return given && normalize_axis(*given, 3) == axis;
}

Tensor* columns_of(Builder& builder, Tensor* x, const Region& region) {
  return !x->rank() || x->shape.back() < 0 ? x : builder.slice(x, x->rank() - 1, region.begin, region.width);
}

}  // namespace

Arrangement arrangement_of(Tensor* sequence, size_t time_axis) {
  Arrangement result = {sequence, time_axis};
  while (const Op* op = result.source->producer()) {
    if (!op->is_checked || !op->input(0) || op->input(0)->rank() != 3 || op->input(0)->is_variable) break;
    if (exchanges_time_and_batch(*op)) {
      result.time_axis = 1 - result.time_axis;
    } else if (reverses(*op, result.time_axis)) {
      result.is_reversed = !result.is_reversed;
    } else {
      break;
    }
    result.source = op->input(0);
    ++result.operator_count;
  }
  return result;
}

Tensor* arranged(Builder& builder, const Arrangement& arrangement, size_t time_axis) {
  Tensor* x = arrangement.source;
  if (arrangement.time_axis != time_axis) x = builder.transpose(x, {1, 0, 2});
  if (!arrangement.is_reversed || x->shape[time_axis] == 1) return x;
  return builder.op(REVERSE_V2, {x, builder.ints({static_cast<int64_t>(time_axis)})});
}

Tensor* reverse_steps(Builder& builder, Tensor* time_major) { return arranged(builder, {time_major, 0, true}, 0); }

Tensor* regroup(Builder& builder, Tensor* x, const Shape& shape) {
  if (same_shape(x->shape, shape)) return x;
  if (std::count_if(shape.begin(), shape.end(), [](int64_t dim) { return dim < 0; }) <= 1) {
    const Op* op = x->producer();
    const bool is_reshaped = op && op->code == RESHAPE && op->is_checked && !op->input(0)->is_variable;
    return builder.reshape(is_reshaped ? op->input(0) : x, shape);
  }
  require(shapes_fit(x->shape, shape),
          "its length and its batch are both unknown, and its steps are not [batch, features]");
  return x;
}

Tensor* materialize(Builder& builder, const Region& region) {
  Tensor* x = region.tensor;
  const std::vector<int64_t>& rows = region.rows;
  if (rows.empty()) return columns_of(builder, x, region);
  const auto is_gap = [](int64_t a, int64_t b) { return b != a + 1; };
  if (std::adjacent_find(rows.begin(), rows.end(), is_gap) != rows.end())
    return columns_of(builder, pick_rows(builder, x, rows, 1), region);
  x = builder.reshape(x, {row_count(Region::whole(x)), x->shape.back()});
  return columns_of(builder, builder.slice(x, 0, rows[0], std::ssize(rows)), region);
}

Tensor* pick_rows(Builder& builder, Tensor* source, const std::vector<int64_t>& rows, int64_t steps) {
  const int64_t count = std::ssize(rows);
  const int64_t width = source->shape.back();
  const int64_t batch = count / steps;
  const int64_t length = element_count(source->shape) / width / batch;  // of the source, if it has that batch
  for (const bool is_reversed : {false, true}) {
    for (const size_t time_axis : {0, 1}) {
      const int64_t row_of_first = rows[is_reversed ? count - batch : 0];
      const int64_t first = time_axis == 0 ? row_of_first / batch : row_of_first;
      bool fits = element_count(source->shape) == length * batch * width && first + steps <= length;
      for (int64_t i = 0; fits && i < count; ++i) {
        const int64_t time = first + (is_reversed ? steps - 1 - i / batch : i / batch);
        fits = rows[i] == (time_axis == 0 ? time * batch + i % batch : i % batch * length + time);
      }
      if (!fits) continue;
      Tensor* whole =
          builder.reshape(source, time_axis == 0 ? Shape{length, batch, width} : Shape{batch, length, width});
      return arranged(builder, {builder.slice(whole, time_axis, first, steps), time_axis, is_reversed}, 0);
    }
  }
  Tensor* matrix = builder.reshape(source, {kUnknown, width});
  return builder.op(GATHER, {matrix, builder.ints(rows, {steps, batch})});
}

std::optional<Arrangement> unpacked_sequence(const std::vector<Tensor*>& steps) {
  const Op* unpack = skip_reshapes(steps[0])->producer();
  if (!unpack || unpack->code != UNPACK || !unpack->is_checked || unpack->input(0)->rank() != 3 ||
      unpack->outputs().size() != steps.size())
    return std::nullopt;
  const Arrangement arrangement = {unpack->input(0), normalize_axis(unpack->int_option("axis"), 3),
                                   skip_reshapes(steps[0]) != unpack->output(0)};
  for (size_t i = 0; i < steps.size(); ++i)
    if (skip_reshapes(steps[i]) != unpack->output(arrangement.is_reversed ? steps.size() - 1 - i : i))
      return std::nullopt;
  return arrangement.time_axis < 2 ? std::optional(arrangement) : std::nullopt;
}

Tensor* stack_steps(Builder& builder, const std::vector<Region>& steps) {
  std::vector<Tensor*> tensors;
  std::vector<int64_t> rows;
  bool all_whole = true;
  bool all_picked = true;
  for (const Region& step : steps) {
    tensors.push_back(step.tensor);
    rows.insert(rows.end(), step.rows.begin(), step.rows.end());
    all_whole &= step == Region::whole(step.tensor);
    all_picked &= !step.rows.empty() && step.tensor == tensors[0] && step.begin == steps[0].begin;
  }
  if (all_picked) return columns_of(builder, pick_rows(builder, tensors[0], rows, std::ssize(steps)), steps[0]);
  if (const auto sequence = all_whole ? unpacked_sequence(tensors) : std::nullopt)
    return arranged(builder, *sequence, 0);
  for (size_t i = 0; i < steps.size(); ++i)
    tensors[i] = builder.reshape(materialize(builder, steps[i]), {1, row_count(steps[i]), steps[i].width});
  return builder.concat(tensors, 0);
}

}  // namespace circleopt
