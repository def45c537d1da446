// Follows the time axis of a model's inputs through its operators, and proves that no frame depends on a later one.
//
// Every tensor is of one of three kinds:
// - a sequence, which has a place for time (a Timeline);
// - a summary, such as a last step or a mean, which is computed from a sequence and is known at the end of the clip;
// - timeless: a constant, or an input without a time axis, and what is computed from those alone.
//
// Every operator that reads a sequence gets a TimeUse, which says which input frames make one output frame. An operator
// for which that cannot be proved is declined by name. Padding at the end is let through, since a later slice may cut
// off every frame that reads it: whoever schedules the frames must check that.
#pragma once

#include <map>
#include <unordered_set>

#include "ir/graph.h"

namespace circleopt {

struct Timeline {
  // A reshape may merge time with its neighbours, so the axis has `outer * length * inner` elements, in that order.
  size_t axis = 0;
  int64_t outer = 1;
  int64_t length = 0;
  int64_t inner = 1;
  int64_t period = 1;  // frames of the model's input for each of these: the product of the strides so far

  bool is_merged() const { return outer * inner > 1; }
  // The tensor's shape if it held `frames` frames.
  Shape resized(Shape shape, int64_t frames) const {
    shape[axis] = outer * frames * inner;
    return shape;
  }
  bool operator==(const Timeline&) const = default;
};

// Output frame j is computed from `size` input frames, of which the first is `first + j * stride`.
struct TimeUse {
  enum class Kind {
    kFramewise,  // each frame by itself
    kReshape,    // each frame by itself, or `size` frames stacked as one
    kWindow,     // a convolution or a pool
    kSlice,      // its result is a summary if it is one frame
    kPad,        // `first` is negative: zeros are put in front
    kRecurrent,  // a forward recurrent layer
    kSummary,    // all frames at once
  };
  Kind kind = Kind::kFramewise;
  int64_t first = 0;
  int64_t size = 1;
  int64_t stride = 1;
  // Timeless operands that hold the same frame again and again: the axis along which they do, by position.
  std::map<size_t, size_t> repeated_operands = {};
};

class TimeAnalysis {
 public:
  // `axes` has the time axis of each input of the graph, or nothing for a timeless one. Shapes must be static.
  TimeAnalysis(const Graph& graph, const std::vector<std::optional<size_t>>& axes);

  // Analyzes the operators in order, and declines at the first that cannot stream.
  void run();
  size_t analyzed_ops() const { return analyzed_ops_; }

  const Timeline* timeline(const Tensor* tensor) const;  // null unless it is a sequence
  const TimeUse* use(const Op& op) const;                // null unless it reads a sequence
  bool is_summary(const Tensor* tensor) const { return summaries_.contains(tensor); }

  // The fewest input frames that give a whole number of frames of every sequence.
  int64_t frames_per_call() const;

 private:
  const Graph& graph_;
  std::map<size_t, Timeline> timelines_;  // by the tensor's id
  std::map<size_t, TimeUse> uses_;        // by the operator's id
  std::unordered_set<const Tensor*> summaries_;
  size_t analyzed_ops_ = 0;
};

}  // namespace circleopt
