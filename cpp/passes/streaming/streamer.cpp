#include "passes/streaming/streamer.h"

#include <algorithm>
#include <set>

#include "ir/constants.h"
#include "ops/nn/window.h"
#include "ops/tensor/slicing.h"
#include "passes/streaming/buffers.h"
#include "passes/streaming/recurrent_step.h"
#include "rewrite/editing.h"
#include "support/decline.h"

namespace circleopt::streaming {
namespace {

using enum BuiltinOperator;
using Kind = TimeUse::Kind;

int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0); }

Tensor* take(Builder& builder, Tensor* x, const std::vector<AxisSlice>& axes) {
  std::vector<int64_t> begins, sizes, ends, strides;
  int64_t open_ends = 0;
  for (const AxisSlice& axis : axes) {
    const int64_t end = axis.begin + (axis.size - 1) * axis.stride + (axis.stride > 0 ? 1 : -1);
    if (end < 0) open_ends |= int64_t{1} << ends.size();
    begins.push_back(axis.begin);
    sizes.push_back(axis.size);
    ends.push_back(end);
    strides.push_back(axis.size == 1 && axis.stride > 0 ? 1 : axis.stride);
  }
  if (std::any_of(strides.begin(), strides.end(), [](int64_t stride) { return stride != 1; }))
    return builder.op(STRIDED_SLICE, {x, builder.ints(begins), builder.ints(ends), builder.ints(strides)},
                      {{"end_mask", open_ends}});
  return sizes == x->shape ? x : builder.op(SLICE, {x, builder.ints(begins), builder.ints(sizes)});
}

class Streamer {
 public:
  Streamer(Graph& graph, const TimeAnalysis& analysis, int64_t frames, int64_t clip_frames)
      : graph_(graph), analysis_(analysis), buffers_(graph, frames, ceil_div(clip_frames, frames)) {
    result_.frames = frames;
    result_.clip_frames = clip_frames;
  }

  Streaming run() {
    const std::vector<Op*> ops = graph_.ops();
    std::vector<Tensor*> inputs = graph_.inputs();
    for (Tensor*& input : inputs) input = stream_input(input);
    std::vector<Tensor*> both = graph_.inputs();
    std::copy_if(inputs.begin(), inputs.end(), std::back_inserter(both), [](Tensor* x) { return !x->is_input(); });
    graph_.set_inputs(both);

    for (Op* op : ops) {
      if (const TimeUse* use = analysis_.use(*op)) {
        rewrite(*op, *use);
      } else {
        for (size_t i = 0; i < op->inputs().size(); ++i) op->set_input(i, value_of(op->input(i)));
      }
    }
    set_interface(std::move(inputs));
    for (auto op = ops.rbegin(); op != ops.rend(); ++op)
      if (analysis_.use(**op)) graph_.erase(*op);
    editing::remove_unused(graph_);
    return result_;
  }

 private:
  Tensor* stream_input(Tensor* input) {
    const Timeline* time = analysis_.timeline(input);
    result_.input_axes.push_back(time ? static_cast<int64_t>(time->axis) : kNoTimeAxis);
    if (!time) return input;
    TensorInfo info = *input;
    info.shape = call_shape(*input);
    info.stored = info.shape_to_store();
    Tensor* frames = ports_[input] = graph_.add_tensor(std::move(info));
    streams_[input] = {frames, *time};
    return frames;
  }

  Shape call_shape(const Tensor& sequence) const {
    const Timeline& time = *analysis_.timeline(&sequence);
    return time.resized(sequence.shape, buffers_.frames_per_call(time));
  }

  // What stands for a tensor that is no sequence.
  Tensor* value_of(Tensor* tensor) const {
    const auto found = summaries_.find(tensor);
    return found == summaries_.end() ? tensor : found->second;
  }

  // `tensor` now has the frames of `original`, with the delay and the lateness of `like`.
  void define(const Tensor& original, Tensor* tensor, Stream like) {
    check(tensor->shape == call_shape(original), "streaming gave ", quote(original.name), " the shape ", tensor->shape);
    like.tensor = tensor;
    like.time = *analysis_.timeline(&original);
    if (!buffers_.is_late(like)) like.lateness.clear();
    streams_[&original] = std::move(like);
  }

  const Stream& first_stream(const Op& op) const {
    const auto is_sequence = [&](const Tensor* input) { return streams_.contains(input); };
    return streams_.at(*std::find_if(op.inputs().begin(), op.inputs().end(), is_sequence));
  }

  void rewrite(Op& op, const TimeUse& use) {
    Builder builder(graph_, &op, op.output()->name);
    switch (use.kind) {
      case Kind::kFramewise:
        return framewise(builder, op, use);
      case Kind::kReshape:
      case Kind::kWindow:
        return window(builder, op, use);
      case Kind::kSlice:
        return slice(builder, op, use);
      case Kind::kPad:
        return pad(builder, op, use);
      case Kind::kRecurrent:
        return recurrent(builder, op);
      case Kind::kSummary:
        return summary(builder, op);
    }
  }

  // The zeros that a negative delay stands for must be computed with, unless the operator gives zeros for them.
  static bool keeps_zeros(const Op& op) {
    return op.code == TRANSPOSE || op.code == PAD || op.code == QUANTIZE || op.code == DEQUANTIZE;
  }

  static std::string overpadded(const Op& op) {
    return text(op.describe(), " computes frames from padding alone, before the clip begins");
  }

  // The operator's sequences, each delayed to meet the latest.
  std::vector<Stream> aligned_operands(Builder& builder, const Op& op) {
    int64_t delay = first_stream(op).delay;
    std::string lateness;
    for (const Tensor* input : op.inputs()) {
      if (!streams_.contains(input)) continue;
      delay = std::max(delay, streams_.at(input).delay);
      if (lateness.empty()) lateness = streams_.at(input).lateness;
    }
    if (delay < 0 && !keeps_zeros(op)) {
      delay = 0;
      if (lateness.empty()) lateness = overpadded(op);
    }
    std::vector<Stream> operands;
    for (Tensor* input : op.inputs()) {
      const auto found = streams_.find(input);
      operands.push_back(found == streams_.end() ? Stream{input} : buffers_.delayed(builder, found->second, delay));
      operands.back().delay = delay;
      operands.back().lateness = lateness;
    }
    return operands;
  }

  void framewise(Builder& builder, const Op& op, const TimeUse& use) {
    const std::vector<Stream> operands = aligned_operands(builder, op);
    std::vector<Tensor*> inputs;
    for (const Stream& operand : operands) inputs.push_back(operand.tensor);
    const Stream& first = first_stream(op);
    for (const auto& [position, axis] : use.repeated_operands) {
      Tensor* frame = builder.slice(inputs[position], axis, 0, 1);
      const std::vector<Tensor*> copies(first.tensor->shape[first.time.axis], frame);
      inputs[position] = builder.concat(copies, static_cast<int64_t>(axis));
    }
    if (op.code == BROADCAST_TO) inputs[1] = builder.ints(call_shape(*op.output()));
    const Op* copy = builder.copy(op, inputs);
    for (size_t i = 0; i < op.outputs().size(); ++i) define(*op.output(i), copy->output(i), operands[0]);
  }

  // The frames from which this call's windows are computed, with the delay of the result. Each window is computed by
  // the first call that has all of it. An operator that `ignores_rest` may be given less than a stride more.
  Stream windows(Builder& builder, const Op& op, Stream stream, int64_t size, int64_t stride, bool ignores_rest) {
    const int64_t per_call = buffers_.frames_per_call(stream.time);
    int64_t delay = ceil_div(stream.delay + size, stride) - 1;
    if (delay < 0 && size > 1) {
      delay = 0;
      if (stream.lateness.empty()) stream.lateness = overpadded(op);
    }
    const int64_t first = stream.delay - delay * stride;
    const int64_t needed = per_call - stride + size;
    const bool takes_rest = ignores_rest && per_call - first < needed + stride;
    stream.tensor = buffers_.frames(builder, stream, first, takes_rest ? per_call - first : needed);
    stream.delay = delay;
    return stream;
  }

  void window(Builder& builder, const Op& op, const TimeUse& use) {
    const bool is_reshape = use.kind == Kind::kReshape;
    // A layer of size 1 does not keep zeros either, since it has a bias.
    Stream input = use.size == 1 && !is_reshape ? aligned_operands(builder, op)[0] : first_stream(op);
    input = windows(builder, op, input, use.size, use.stride, !is_reshape && padding_of(op) == Padding::VALID);
    std::vector<Tensor*> inputs = op.inputs();
    inputs[0] = input.tensor;
    Tensor* result =
        is_reshape ? builder.reshape(input.tensor, call_shape(*op.output())) : builder.copy(op, inputs)->output();
    define(*op.output(), result, input);
  }

  void slice(Builder& builder, const Op& op, const TimeUse& use) {
    Stream input = first_stream(op);
    input.delay += use.first;
    std::vector<AxisSlice> axes;
    for (int64_t size : op.input(0)->shape) axes.push_back({.size = size});
    if (op.code != GATHER) axes = slicing_of(op)->axes;
    AxisSlice& along = axes[input.time.axis];

    if (analysis_.is_summary(op.output())) {
      input.time.length = 1;
      along = {.size = 1};
      summaries_[op.output()] =
          builder.reshape(take(builder, buffers_.whole(builder, input), axes), op.output()->shape);
      return;
    }
    const Shape shape = call_shape(*op.output());
    input = windows(builder, op, input, 1, use.stride, /*ignores_rest=*/true);
    along = {.stride = use.stride, .size = shape[analysis_.timeline(op.output())->axis]};
    define(*op.output(), builder.reshape(take(builder, input.tensor, axes), shape), input);
  }

  void pad(Builder& builder, const Op& op, const TimeUse& use) {
    Stream input = first_stream(op);
    const int64_t behind = analysis_.timeline(op.output())->length - input.time.length + use.first;
    if (behind > 0) {  // these zeros must be due after the last call, since no call gives them
      input = buffers_.not_ending_early(builder, input);
      input.lateness =
          text(op.describe(), " looks ahead: it pads the end of the clip, and a result reads that padding");
    }
    if (use.first < 0) input = buffers_.silenced(builder, input);
    input.delay += use.first;

    Tensor* result = input.tensor;
    if (call_shape(*op.output()) != result->shape) {
      std::vector<int64_t> amounts = *constant_ints(op.input(1));
      amounts[2 * input.time.axis] = amounts[2 * input.time.axis + 1] = 0;
      result = builder.op_like(*result, PAD, {result, builder.ints(amounts, op.input(1)->shape)});
    }
    define(*op.output(), result, input);
  }

  void recurrent(Builder& builder, const Op& op) {
    const RecurrentLayer layer = RecurrentLayer::of(op);
    std::vector<Stream> operands = aligned_operands(builder, op);
    Stream& input = operands[recurrent_operand::kInput];
    Stream& mask = operands[recurrent_operand::kMask];
    if (layer.final_state->is_used() || (layer.final_cell && layer.final_cell->is_used())) {
      input = buffers_.ending_on_time(builder, input);
      if (layer.mask) mask = buffers_.ending_on_time(builder, mask);
    }
    const RecurrentLayer step = add_recurrent_step(builder, buffers_, layer, input, mask.tensor);
    define(*layer.sequence, step.sequence, input);
    summaries_[layer.final_state] = step.final_state;
    if (layer.final_cell) summaries_[layer.final_cell] = step.final_cell;
  }

  void summary(Builder& builder, const Op& op) {
    Tensor* result = op.input(0)->type == TensorType::FLOAT32 ? pool_in_two_steps(builder, op) : nullptr;
    if (result) {
      summaries_[op.output()] = result;
      return;
    }
    std::vector<Tensor*> inputs = op.inputs();
    for (Tensor*& input : inputs)
      if (streams_.contains(input)) input = buffers_.whole(builder, streams_.at(input));
    const Op* copy = builder.copy(op, inputs);
    for (size_t i = 0; i < op.outputs().size(); ++i) summaries_[op.output(i)] = copy->output(i);
  }

  // A mean or a maximum over time and frequency takes each frame's first, so that its buffer holds only those. Null for
  // any other operator.
  Tensor* pool_in_two_steps(Builder& builder, const Op& op) {
    Stream input = first_stream(op);
    const size_t time_axis = input.time.axis;
    if (op.code == MEAN || op.code == SUM || op.code == REDUCE_MAX) {
      std::set<int64_t> axes;
      const std::vector<int64_t> given = constant_ints(op.input(1)).value_or(std::vector<int64_t>{});
      for (int64_t axis : given) axes.insert(static_cast<int64_t>(normalize_axis(axis, input.tensor->rank())));
      std::erase_if(axes, [&](size_t axis) { return axis == time_axis || input.tensor->shape[axis] == 1; });
      if (axes.empty()) return nullptr;
      Tensor* others = builder.ints({axes.begin(), axes.end()});
      input.tensor = builder.copy(op, {input.tensor, others}, {{"keep_dims", true}})->output();
      return builder.copy(op, {buffers_.whole(builder, input), op.input(1)})->output();
    }
    if ((op.code != AVERAGE_POOL_2D && op.code != MAX_POOL_2D) || padding_of(op) != Padding::VALID) return nullptr;
    if (input.time.is_merged() || time_axis == 3 || input.tensor->shape[3 - time_axis] == 1) return nullptr;
    const auto across_only = [&](Tensor* x, size_t axis, Activation activation) {
      const OptionList changed = {{axis == 2 ? "filter_height" : "filter_width", 1},
                                  {axis == 2 ? "stride_h" : "stride_w", 1},
                                  {"fused_activation_function", activation}};
      return builder.copy(op, {x}, changed)->output();
    };
    input.tensor = across_only(input.tensor, 3 - time_axis, Activation::NONE);
    return across_only(buffers_.whole(builder, input), time_axis, op.activation());
  }

  // A tensor of its own for an output, since `value` may be an input or stand for another output too.
  Tensor* as_output(Builder& builder, Tensor* value, std::string name) {
    if (!value->producer() || value->is_output() || !outputs_.insert(value).second) value = builder.identity(value);
    value->name = std::move(name);
    outputs_.insert(value);
    return value;
  }

  Tensor* stream_output(Builder& builder, Tensor* output) {
    Stream stream{value_of(output)};
    const Timeline* time = analysis_.timeline(output);
    const bool is_sequence = time && !time->is_merged();
    if (time) stream = streams_.at(output);
    if (is_sequence) {
      if (stream.lateness.empty()) stream.lateness = text("the output ", quote(output->name), " begins with padding");
      stream = buffers_.ending_on_time(builder, buffers_.delayed(builder, stream, std::max<int64_t>(stream.delay, 0)));
    } else if (time) {
      stream = {buffers_.whole(builder, stream)};
    }
    result_.output_axes.push_back(is_sequence ? static_cast<int64_t>(time->axis) : kNoTimeAxis);
    result_.output_delays.push_back(stream.delay);
    if (stream.tensor == output) return output;
    if (!output_ports_.contains(output)) output_ports_[output] = as_output(builder, stream.tensor, output->name);
    return output_ports_.at(output);
  }

  void set_interface(std::vector<Tensor*> inputs) {
    Builder builder(graph_);
    std::vector<Tensor*> outputs = graph_.outputs();
    for (Tensor*& output : outputs) output = stream_output(builder, output);

    std::vector<Signature> signatures = graph_.model().signatures();
    std::set<std::string> taken;
    for (const auto* side : {&inputs, &outputs})
      for (const Tensor* tensor : *side) taken.insert(tensor->name);
    for (Signature& signature : signatures) {
      for (Signature::Port& port : signature.inputs) {
        taken.insert(port.name);
        if (ports_.contains(port.tensor)) port.tensor = ports_.at(port.tensor);
      }
      for (Signature::Port& port : signature.outputs) {
        taken.insert(port.name);
        if (output_ports_.contains(port.tensor)) port.tensor = output_ports_.at(port.tensor);
      }
    }
    size_t number = 0;
    for (const StatePair& state : buffers_.states()) {
      while (taken.contains(text("state_", number)) || taken.contains(text("next_state_", number))) ++number;
      state.input->name = text("state_", number);
      inputs.push_back(state.input);
      outputs.push_back(as_output(builder, state.output, text("next_state_", number++)));
      for (Signature& signature : signatures) {
        signature.inputs.push_back({inputs.back()->name, inputs.back()});
        signature.outputs.push_back({outputs.back()->name, outputs.back()});
      }
    }
    result_.states = std::ssize(buffers_.states());
    graph_.set_inputs(std::move(inputs));
    graph_.set_outputs(std::move(outputs));
    graph_.model().set_signatures(std::move(signatures));
  }

  Graph& graph_;
  const TimeAnalysis& analysis_;
  Buffers buffers_;
  Streaming result_;
  // By the original's tensors.
  std::unordered_map<const Tensor*, Stream> streams_;
  std::unordered_map<const Tensor*, Tensor*> summaries_, ports_, output_ports_;
  std::unordered_set<const Tensor*> outputs_;
};

}  // namespace

Streaming rewrite_as_stream(Graph& graph, const TimeAnalysis& analysis, int64_t frames, int64_t clip_frames) {
  return Streamer(graph, analysis, frames, clip_frames).run();
}

}  // namespace circleopt::streaming
