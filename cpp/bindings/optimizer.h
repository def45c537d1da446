// What the bindings of the optimizer and of passes written in Python share.
#pragma once

namespace circleopt::python {

// In the order of Pass::Effect and Pass::Stage.
constexpr const char* kEffects[] = {"keeps_values", "changes_values", "changes_interface", "changes_state"};
constexpr const char* kStages[] = {"prepare", "recognize", "unroll", "simplify", "finish"};

void check_no_optimization_runs();

}  // namespace circleopt::python
