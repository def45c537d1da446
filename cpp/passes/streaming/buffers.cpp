#include "passes/streaming/buffers.h"

#include "support/decline.h"

namespace circleopt::streaming {
namespace {

// One element that stands for the real number 0 in the type and the quantization of `like`.
Tensor* real_zero(Builder& builder, const TensorInfo& like) {
  const bool has_zero_point = like.is_quantized() && !like.quantization->zero_point.empty();
  const int64_t value = has_zero_point ? like.quantization->zero_point[0] : 0;
  require(bit_width(like.type) >= 8 && bit_width(like.type) <= 64, "a sequence of ", like.type, " cannot be padded");
  Tensor* zero = builder.constant(like.type, {}, Bytes::copy(&value, bit_width(like.type) / 8));
  zero->quantization = like.quantization;
  return zero;
}

}  // namespace

size_t Buffers::add_state(const TensorInfo& like, Shape shape) {
  TensorInfo info{.type = like.type, .shape = std::move(shape)};
  info.quantization = like.quantization;
  info.stored = info.shape_to_store();
  states_.push_back({graph_.add_tensor(std::move(info)), nullptr});
  std::vector<Tensor*> inputs = graph_.inputs();
  inputs.push_back(states_.back().input);
  graph_.set_inputs(std::move(inputs));
  return states_.size() - 1;
}

Tensor* Buffers::with_history(Builder& builder, Tensor* x, size_t axis, int64_t count) {
  Tensor*& joined = histories_[{x->id(), axis, count}];
  if (joined) return joined;
  Shape shape = x->shape;
  shape[axis] = count;
  const size_t state = add_state(*x, shape);
  joined = builder.concat({states_[state].input, x}, static_cast<int64_t>(axis));
  set_state_output(state, builder.slice(joined, axis, x->shape[axis], count));
  return joined;
}

Tensor* Buffers::frames(Builder& builder, const Stream& stream, int64_t first, int64_t count) {
  const Timeline& time = stream.time;
  const int64_t per_call = frames_per_call(time);
  if (first == 0 && count == per_call) return stream.tensor;
  Tensor* x = stream.tensor;
  size_t axis = time.axis;
  if (time.outer > 1) {  // a frame's elements must lie together
    x = builder.reshape(
        x, {element_count(x->shape, 0, axis) * time.outer, per_call * time.inner, element_count(x->shape, axis + 1)});
    axis = 1;
  }
  if (first < 0) x = with_history(builder, x, axis, -first * time.inner);
  x = builder.slice(x, axis, std::max<int64_t>(first, 0) * time.inner, count * time.inner);
  return builder.reshape(x, time.resized(stream.tensor->shape, count));
}

Stream Buffers::delayed(Builder& builder, Stream stream, int64_t delay) {
  stream.tensor = frames(builder, stream, stream.delay - delay, frames_per_call(stream.time));
  stream.delay = delay;
  return stream;
}

Stream Buffers::not_ending_early(Builder& builder, const Stream& stream) {
  return delayed(builder, stream, std::max(stream.delay, delay_on_time(stream.time)));
}

Stream Buffers::ending_on_time(Builder& builder, const Stream& stream) {
  require(!is_late(stream), stream.lateness);
  return not_ending_early(builder, stream);
}

Tensor* Buffers::whole(Builder& builder, const Stream& stream) {
  require(!is_late(stream), stream.lateness);
  const int64_t start_of_last_call = (calls_ - 1) * frames_per_call(stream.time);
  return frames(builder, stream, stream.delay - start_of_last_call, stream.time.length);
}

// The flag is a stream of ones, delayed. A counter would be smaller, but a quantizer would round its increments; zeros
// and ones stay apart under any scale.
Tensor* Buffers::is_warm(Builder& builder, const Shape& shape, size_t axis, int64_t delay) {
  Tensor*& flag = warm_flags_[{shape, axis, delay}];
  if (flag) return flag;
  Tensor* ones = builder.floats(std::vector<float>(element_count(shape), 1.0f), shape);
  Tensor* late_ones = builder.slice(with_history(builder, ones, axis, delay), axis, 0, shape[axis]);
  flag = builder.op(OpCode::GREATER, {late_ones, builder.scalar(0.5f)});
  return flag;
}

// Warm-up may hold infinities, such as the logarithm of an empty buffer, so it is replaced and not multiplied by 0.
Stream Buffers::silenced(Builder& builder, Stream stream) {
  if (stream.delay <= 0) return stream;
  Tensor* x = stream.tensor;
  Shape shape(x->rank(), 1);
  shape[stream.time.axis] = x->shape[stream.time.axis];
  Tensor* warm = is_warm(builder, shape, stream.time.axis, stream.delay);
  stream.tensor = builder.op_like(*x, OpCode::SELECT_V2, {warm, x, real_zero(builder, *x)});
  return stream;
}

}  // namespace circleopt::streaming
