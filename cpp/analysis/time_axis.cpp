#include "analysis/time_axis.h"

#include <algorithm>
#include <numeric>

#include "analysis/effects.h"
#include "analysis/time_rules.h"
#include "ops/recurrent/layer.h"
#include "support/decline.h"

namespace circleopt {

TimeAnalysis::TimeAnalysis(const Graph& graph, const std::vector<std::optional<size_t>>& axes) : graph_(graph) {
  for (size_t i = 0; i < axes.size(); ++i) {
    const Tensor& input = *graph.inputs()[i];
    if (axes[i]) timelines_[input.id()] = {.axis = *axes[i], .length = input.shape[*axes[i]]};
  }
}

void TimeAnalysis::run() {
  for (const Op* op = graph_.first(); op; op = op->next(), ++analyzed_ops_) {
    const auto reads = [&](auto is_of_kind) {
      return std::any_of(op->inputs().begin(), op->inputs().end(), is_of_kind);
    };
    const bool reads_sequence = reads([&](const Tensor* input) { return timeline(input); });
    const bool is_streamed_layer = reads_sequence && is_recurrent_layer(*op);
    if (!reads_sequence) {
      require(is_pure(*op), op->describe(),
              " may keep state of its own, which would now change with every frame. "
              "If that is from stateful=True, convert the model without it: --stream adds the state");
      if (reads([&](const Tensor* input) { return is_summary(input); }))
        summaries_.insert(op->outputs().begin(), op->outputs().end());
      continue;
    }
    const TimeRule rule = apply_time_rule(*op, *this);
    uses_[op->id()] = rule.use;
    for (const Tensor* output : op->outputs()) {
      const bool is_final_state = is_streamed_layer && output != op->output(recurrent_operand::kSequence);
      if (rule.result && !is_final_state) {
        timelines_[output->id()] = *rule.result;
      } else {
        summaries_.insert(output);
      }
    }
  }
}

const Timeline* TimeAnalysis::timeline(const Tensor* tensor) const {
  const auto found = tensor ? timelines_.find(tensor->id()) : timelines_.end();
  return found == timelines_.end() ? nullptr : &found->second;
}

const TimeUse* TimeAnalysis::use(const Op& op) const {
  const auto found = uses_.find(op.id());
  return found == uses_.end() ? nullptr : &found->second;
}

int64_t TimeAnalysis::frames_per_call() const {
  int64_t frames = 1;
  for (const auto& [id, timeline] : timelines_) {
    frames = std::lcm(frames, timeline.period);
    require(frames <= std::numeric_limits<int32_t>::max(), "its strides have no common multiple of a useful size");
  }
  return frames;
}

}  // namespace circleopt
