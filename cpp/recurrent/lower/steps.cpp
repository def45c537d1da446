// The forms that steps.h shows.
//
// Consecutive steps travel side by side in one matrix, a *group*: [steps * batch, width] if the layer is time-major,
// else [batch, steps * width]. Either way a SPLIT along the time axis gives the steps, a CONCATENATION joins them, and
// a group is a RESHAPE away from the layer's own tensors.
#include "recurrent/lower/steps.h"

#include <algorithm>

#include "ir/constants.h"
#include "recurrent/lower/scan_builder.h"
#include "recurrent/lower/step.h"
#include "rewrite/views.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

TensorInfo typed_like(const Tensor* like) {
  return like ? TensorInfo{.type = like->type, .quantization = like->quantization} : TensorInfo{};
}

// A part of the layer's time, as tensors of rank 3. The mask's last axis has size 1.
struct Span {
  Tensor* input;
  Tensor* mask;
  int64_t steps;
};

// What the steps of one group read.
struct GroupInputs {
  std::vector<Tensor*> values;  // the projections if the schedule projects first, else the input
  Tensor* mask = nullptr;
};

// The arithmetic and the emitter of one graph.
struct GraphWriter {
  GraphWriter(Builder& builder, const RecurrentLayer& layer, const Schedule& schedule)
      : builder(builder),
        arithmetic(layer.is_integer() ? integer_arithmetic(builder, layer)
                                      : float_arithmetic(builder, layer, schedule.style)),
        emitter(builder, *arithmetic, layer.cell) {}

  Builder& builder;
  const std::unique_ptr<Arithmetic> arithmetic;
  StepEmitter emitter;
};

class StepsWriter {
 public:
  StepsWriter(Builder& builder, const RecurrentLayer& layer, const Schedule& schedule)
      : layer_(layer),
        schedule_(schedule),
        top_(builder, layer, schedule),
        batch_(layer.batch()),
        // A batch of 1 is in both layouts, and an NPU cuts rows more readily than columns.
        axis_(batch_ == 1 ? 0 : layer.time_axis()),
        needs_sequence_(is_needed(layer.sequence)) {}

  LayerResults write() {
    Builder& builder = top_.builder;
    state_ = initial_state();
    if (layer_.steps() == 0 || batch_ == 0) {
      const std::vector<Tensor*> shape = {builder.dim(layer_.input, 0), builder.dim(layer_.input, 1), units()};
      return {zeros(builder, typed_like(layer_.sequence), shape), state_.hidden, state_.cell, "no step to compute"};
    }
    Tensor* sequence = run(whole_span());
    if (sequence && axis_ != layer_.time_axis())
      sequence = builder.reshape(sequence, {1, layer_.steps(), layer_.units()});
    return {sequence, state_.hidden, state_.cell, description(), schedule_.reverses_sequence};
  }

 private:
  bool is_unrolled() const { return schedule_.steps_per_iteration == 0; }
  bool fills_from_end() const { return layer_.cell.backward != schedule_.reverses_sequence; }
  Tensor* units() { return top_.builder.ints({layer_.units()}); }

  std::string description() const {
    if (is_unrolled()) return text(layer_.steps(), layer_.steps() == 1 ? " step" : " unrolled steps", " of builtins");
    if (schedule_.steps_per_iteration == 1) return "a loop of builtins";
    return text("a loop of builtins, ", schedule_.steps_per_iteration, " steps an iteration");
  }

  // The two leading axes in the order of the layout, and then `width`.
  Shape laid_out(int64_t time, int64_t batch, int64_t width) const {
    return axis_ == 0 ? Shape{time, batch, width} : Shape{batch, time, width};
  }

  Shape group_shape(int64_t steps, int64_t width) const {
    if (steps == 1) return {batch_, width};
    return axis_ == 0 ? Shape{element_count({steps, batch_}), width} : Shape{batch_, steps * width};
  }

  // `groups` groups, along the time axis.
  Shape groups_shape(int64_t groups, int64_t steps, int64_t width) const {
    const Shape group = group_shape(steps, width);
    return laid_out(groups, group[0], group[1]);
  }

  StepState initial_state() {
    const auto state = [&](Tensor* given, const Tensor* like) {
      // Unrolled steps broadcast one row by themselves, and so have no tensor whose shape is computed.
      if (batch_ < 0 && is_unrolled() && layer_.steps() != 0)
        return given ? given : zeros(top_.builder, typed_like(like), {top_.builder.ints({1}), units()});
      return state_for_each_row(top_.builder, layer_, given, like);
    };
    StepState initial = {.hidden = state(layer_.initial_state, layer_.final_state)};
    if (layer_.cell.kind == CO_CELL_LSTM) initial.cell = state(layer_.initial_cell, layer_.final_cell);
    // From a state of zeros, the state is the output that a masked step repeats.
    const bool differs = layer_.cell.mask == CO_MASK_ZERO || layer_.initial_state;
    if (layer_.mask && needs_sequence_ && differs) initial.masked_output = state(nullptr, layer_.final_state);
    return initial;
  }

  Span whole_span() {
    Builder& builder = top_.builder;
    Span span = {layer_.input, nullptr, layer_.steps()};
    if (axis_ != layer_.time_axis()) span.input = builder.reshape(span.input, {span.steps, 1, layer_.features()});
    if (!layer_.mask) return span;
    span.mask = span.steps < 0 && batch_ < 0 ? builder.op(EXPAND_DIMS, {layer_.mask, builder.int_scalar(2)})
                                             : builder.reshape(layer_.mask, laid_out(span.steps, batch_, 1));
    if (!schedule_.blends_masks || layer_.is_integer()) return span;
    // Blending multiplies a masked step's result by 0, so padding of NaN or infinity must not reach it.
    span.input = builder.op(SELECT_V2, {span.mask, span.input, builder.scalar(0)});
    span.mask = builder.op_like({}, CAST, {span.mask});
    return span;
  }

  // Each of these advances `state_`, and returns the span's sequence if that is needed.
  Tensor* run(const Span& whole) {
    if (is_unrolled()) return unroll(whole);
    const int64_t rest = whole.steps < 0 ? 0 : whole.steps % schedule_.steps_per_iteration;
    if (rest == 0) return loop(whole);
    const int64_t looped = whole.steps - rest;
    const bool backward = layer_.cell.backward;
    Tensor* first = loop(part_of(whole, backward ? rest : 0, looped));
    Tensor* last = unroll(part_of(whole, backward ? 0 : looped, rest));
    if (!needs_sequence_) return nullptr;
    return top_.builder.concat(fills_from_end() ? std::vector{last, first} : std::vector{first, last}, axis_);
  }

  Span part_of(const Span& whole, int64_t first, int64_t steps) {
    const auto cut = [&](Tensor* x) { return x ? top_.builder.slice(x, axis_, first, steps) : nullptr; };
    return {cut(whole.input), cut(whole.mask), steps};
  }

  // Calls `view` on each tensor that the span's steps read.
  template <class View>
  GroupInputs inputs_of(const Span& span, const View& view) {
    GroupInputs inputs = {schedule_.projects_first ? top_.emitter.project(span.input) : std::vector{span.input}};
    for (Tensor*& value : inputs.values) value = view(value);
    if (span.mask) inputs.mask = view(span.mask);
    return inputs;
  }

  Tensor* unroll(const Span& span) {
    const GroupInputs inputs =
        inputs_of(span, [&](Tensor* x) { return reshaped(top_.builder, x, group_shape(span.steps, x->shape.back())); });
    Tensor* group = write_group(top_, inputs, span.steps, state_);
    return group ? top_.builder.reshape(group, laid_out(span.steps, batch_, layer_.units())) : nullptr;
  }

  Tensor* loop(const Span& span) {
    Builder& builder = top_.builder;
    const int64_t steps = schedule_.steps_per_iteration;
    const int64_t groups = span.steps < 0 ? span.steps : span.steps / steps;
    const GroupInputs inputs = inputs_of(span, [&](Tensor* x) { return as_groups(x, span, groups); });

    ScanLoop scan = {.name = "step",
                     .iterations = groups < 0 ? builder.dim(span.input, axis_) : builder.ints({groups}),
                     .block_sizes = schedule_.block_sizes};
    for (Tensor** state : carried_states(state_)) scan.states.push_back(*state);
    if (needs_sequence_) scan.stacks = {sequence_stack(span)};
    Tensor* last_group = reshaped(builder, folded(builder, builder.op(SUB, {scan.iterations, builder.ints({1})})), {});

    const std::vector<Tensor*> results =
        emit_scan(builder, scan, [&](LoopBuilder& loop, Tensor* iteration, std::vector<Tensor*> states) {
          if (layer_.cell.backward) iteration = loop.body().op(SUB, {loop.import(last_group), iteration});
          return write_iteration(loop, inputs, iteration, std::move(states));
        });
    size_t next = 0;
    for (Tensor** state : carried_states(state_)) *state = results[next++];
    if (!needs_sequence_) return nullptr;
    return steps == 1 ? results[next] : builder.reshape(results[next], laid_out(span.steps, batch_, layer_.units()));
  }

  std::vector<Tensor**> carried_states(StepState& state) const {
    std::vector<Tensor**> carried = {&state.hidden};
    if (state.cell) carried.push_back(&state.cell);
    if (state.masked_output && layer_.cell.mask == CO_MASK_REPEAT) carried.push_back(&state.masked_output);
    return carried;
  }

  Tensor* as_groups(Tensor* x, const Span& span, int64_t groups) {
    Builder& builder = top_.builder;
    const int64_t width = x->shape.back();
    if (groups >= 0 || batch_ >= 0)
      return reshaped(builder, x, groups_shape(groups, schedule_.steps_per_iteration, width));
    if (x->rank() == 3) return x;
    Tensor* shape = builder.concat({builder.dim(span.input, 0), builder.dim(span.input, 1), builder.ints({width})}, 0);
    return builder.op(RESHAPE, {x, shape});
  }

  ScanStack sequence_stack(const Span& span) {
    Builder& builder = top_.builder;
    const int64_t steps = schedule_.steps_per_iteration;
    Tensor* rows = builder.dim(span.input, 1 - axis_);
    if (axis_ == 0 && steps > 1) rows = folded(builder, builder.op(MUL, {rows, builder.ints({steps})}));
    Tensor* columns = builder.ints({group_shape(steps, layer_.units())[1]});
    return {typed_like(layer_.sequence), {rows, rows, columns}, axis_, fills_from_end()};
  }

  std::vector<Tensor*> write_iteration(LoopBuilder& loop, GroupInputs inputs, Tensor* index,
                                       std::vector<Tensor*> states) {
    GraphWriter writer(loop.body(), with_weights_in(loop), schedule_);
    for (Tensor*& value : inputs.values) value = group_at(writer.builder, loop.import(value), index);
    if (inputs.mask) inputs.mask = group_at(writer.builder, loop.import(inputs.mask), index);

    StepState state = state_;
    size_t next = 0;
    for (Tensor** carried : carried_states(state)) *carried = states[next++];
    state.masked_output = loop.import(state.masked_output);
    Tensor* group = write_group(writer, inputs, schedule_.steps_per_iteration, state);

    states.clear();
    for (Tensor** carried : carried_states(state)) states.push_back(*carried);
    if (group)
      states.push_back(writer.builder.reshape(group, groups_shape(1, schedule_.steps_per_iteration, layer_.units())));
    return states;
  }

  RecurrentLayer with_weights_in(LoopBuilder& loop) const {
    RecurrentLayer layer = layer_;
    layer.recurrent_weights = loop.import(layer.recurrent_weights);
    layer.recurrent_bias = loop.import(layer.recurrent_bias);
    // Integer arithmetic may add the two biases up, wherever it projects the input.
    if (!schedule_.projects_first || layer.is_integer()) {
      layer.input_weights = loop.import(layer.input_weights);
      layer.input_bias = loop.import(layer.input_bias);
    }
    return layer;
  }

  Tensor* group_at(Builder& builder, Tensor* groups, Tensor* index) const {
    if (groups->type == TensorType::FLOAT32 || groups->type == TensorType::INT8)
      return builder.op(GATHER, {groups, index}, {{"axis", axis_}});
    // TFLite Micro gathers no other type.
    Shape size = groups->shape;
    for (int64_t& dimension : size) dimension = std::max(dimension, kUnknown);
    size[axis_] = 1;
    Tensor* begin = builder.op(MUL, {index, builder.ints(laid_out(1, 0, 0))});
    return builder.reshape(builder.op(SLICE, {groups, begin, builder.ints(size)}), {size[1 - axis_], size[2]});
  }

  // Advances `state` by one group. Returns the group of its outputs, if the sequence is needed.
  Tensor* write_group(GraphWriter& writer, const GroupInputs& inputs, int64_t steps, StepState& state) const {
    std::vector<std::vector<Tensor*>> values;
    for (Tensor* group : inputs.values) values.push_back(writer.builder.split(group, axis_, steps));
    const std::vector<Tensor*> masks =
        inputs.mask ? split_mask(writer.builder, inputs.mask, steps) : std::vector<Tensor*>(steps);

    std::vector<Tensor*> outputs(steps);
    for (int64_t done = 0; done < steps; ++done) {
      const int64_t time = layer_.cell.backward ? steps - 1 - done : done;
      std::vector<Tensor*> projections;
      for (const std::vector<Tensor*>& value : values) projections.push_back(value[time]);
      if (!schedule_.projects_first) projections = writer.emitter.project(projections[0]);
      const StepResult result = writer.emitter.step(projections, masks[time], state);
      state = result.state;
      outputs[fills_from_end() ? steps - 1 - done : done] = result.output;
    }
    return needs_sequence_ ? writer.arithmetic->output(writer.builder.concat(outputs, axis_)) : nullptr;
  }

  // No runtime has a SPLIT of BOOL.
  std::vector<Tensor*> split_mask(Builder& builder, Tensor* group, int64_t steps) const {
    if (group->type != TensorType::BOOL || steps == 1) return builder.split(group, axis_, steps);
    Tensor* by_step = builder.reshape(group, laid_out(steps, batch_, 1));
    std::vector<Tensor*> masks;
    for (int64_t time = 0; time < steps; ++time) {
      masks.push_back(batch_ < 0   ? builder.reshape(builder.slice(by_step, axis_, time, 1), {batch_, 1})
                      : axis_ == 0 ? builder.slice(group, 0, time * batch_, batch_)
                                   : builder.slice(group, 1, time, 1));
    }
    return masks;
  }

  const RecurrentLayer& layer_;
  const Schedule& schedule_;
  GraphWriter top_;
  const int64_t batch_;
  const size_t axis_;  // of time
  const bool needs_sequence_;
  StepState state_;
};

}  // namespace

LayerResults emit_steps(Builder& builder, const RecurrentLayer& layer, const Schedule& schedule) {
  return StepsWriter(builder, layer, schedule).write();
}

const Op* reversal_of(const RecurrentLayer& layer) {
  if (!layer.sequence || !layer.sequence->has_one_use() || layer.sequence->is_output()) return nullptr;
  const Op* reader = layer.sequence->uses()[0].op;
  if (reader->code != REVERSE_V2 || !reader->is_checked || !same_quantization(*layer.sequence, *reader->output()))
    return nullptr;
  const std::optional<int64_t> axis = constant_int(reader->input(1));
  return axis && normalize_axis(*axis, 3) == layer.time_axis() ? reader : nullptr;
}

Tensor* state_for_each_row(Builder& builder, const RecurrentLayer& layer, Tensor* given, const Tensor* like) {
  // An unknown number of rows is taken for the batch.
  if (given && (given->shape[0] != 1 || layer.batch() == 1)) return given;
  const std::vector<Tensor*> shape = {builder.dim(layer.input, layer.batch_axis()), builder.ints({layer.units()})};
  if (!given) return zeros(builder, typed_like(like), shape);
  return folded(builder, builder.op_like(*given, BROADCAST_TO, {given, folded(builder, builder.concat(shape, 0))}));
}

Tensor* last_step(Builder& builder, Tensor* sequence, size_t axis) {
  const int64_t steps = sequence->shape[axis];
  if (steps > 0) return builder.slice(sequence, axis, steps - 1, 1);
  Tensor* index = builder.op(SUB, {builder.dim(sequence, axis), builder.ints({1})});
  return builder.op(GATHER, {sequence, index}, {{"axis", axis}});
}

}  // namespace circleopt
