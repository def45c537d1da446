// The sequences of a streaming model, and the states that let a call see frames of earlier calls.
//
// A sequence of the original becomes a Stream: each call gives a few more of its frames. Number them from the first
// call on. Frame i of the original is then frame `delay + i` of the stream, and what comes before is warm-up. With a
// convolution of size 3 and two frames to a call:
//
//   call             0      1      2
//   input            0 1    2 3    4 5      delay 0
//   convolution      - -    0 1    2 3      delay 2
//
// A negative delay says that the original has zeros in front. They cost nothing, since every buffer starts as zeros.
#pragma once

#include "analysis/time_axis.h"
#include "format/streaming.h"
#include "rewrite/builder.h"

namespace circleopt::streaming {

struct Stream {
  Tensor* tensor = nullptr;  // the frames of one call
  Timeline time;             // the original's
  int64_t delay = 0;
  // Why frames of the original may be missing after the last call. That is harmless if a slice cuts them off.
  std::string lateness = {};
};

class Buffers {
 public:
  // A call takes `frames` frames, and a clip takes `calls` calls.
  Buffers(Graph& graph, int64_t frames, int64_t calls) : graph_(graph), frames_(frames), calls_(calls) {}

  const std::vector<StatePair>& states() const { return states_; }
  int64_t frames_per_call(const Timeline& time) const { return frames_ / time.period; }

  // Some of its frames come after the last call.
  bool is_late(const Stream& stream) const { return stream.delay > delay_on_time(stream.time); }

  // A new state like `like`, but of `shape`. Its output is for the caller to set.
  size_t add_state(const TensorInfo& like, Shape shape);
  void set_state_output(size_t state, Tensor* output) { states_[state].output = output; }

  // `count` frames from `first` on, where 0 is the first frame of this call. Earlier ones come from a buffer.
  Tensor* frames(Builder& builder, const Stream& stream, int64_t first, int64_t count);
  // The same frames, later. `delay` is at least the stream's.
  Stream delayed(Builder& builder, Stream stream, int64_t delay);
  // The same frames, as late as it takes for the last call to end with the last of them. Declines if that is too late.
  Stream ending_on_time(Builder& builder, const Stream& stream);
  // The same frames, no earlier than that.
  Stream not_ending_early(Builder& builder, const Stream& stream);
  // The original's whole tensor, as of the last call.
  Tensor* whole(Builder& builder, const Stream& stream);

  // A BOOL of `shape`, which has one call's frames along `axis`. It is false for the first `delay` frames of a clip.
  Tensor* is_warm(Builder& builder, const Shape& shape, size_t axis, int64_t delay);
  // The stream with zeros in the place of its warm-up.
  Stream silenced(Builder& builder, Stream stream);

 private:
  int64_t delay_on_time(const Timeline& time) const { return calls_ * frames_per_call(time) - time.length; }
  // `x` with the `count` elements that came before it along `axis` in front.
  Tensor* with_history(Builder& builder, Tensor* x, size_t axis, int64_t count);

  Graph& graph_;
  int64_t frames_, calls_;
  std::vector<StatePair> states_;
  std::map<std::tuple<size_t, size_t, int64_t>, Tensor*> histories_;  // by the tensor's id, the axis and the count
  std::map<std::tuple<Shape, size_t, int64_t>, Tensor*> warm_flags_;
};

}  // namespace circleopt::streaming
