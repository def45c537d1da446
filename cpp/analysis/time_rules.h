// What each operator does to the time axis. See time_axis.h, which applies these rules to a graph.
#pragma once

#include "analysis/time_axis.h"

namespace circleopt {

struct TimeRule {
  TimeUse use;
  std::optional<Timeline> result;  // of every output (of a recurrent layer's sequence); nothing for a summary
};

// For an operator of which at least one operand is a sequence. Declines with a reason that names the operator.
TimeRule apply_time_rule(const Op& op, const TimeAnalysis& analysis);

}  // namespace circleopt
