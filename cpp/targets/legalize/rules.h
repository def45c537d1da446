// The rules that lower operators, and what they share.
#pragma once

#include "rewrite/pass.h"
#include "rewrite/views.h"

namespace circleopt {

// The rules fire only on operators that the context's target cannot run.
std::vector<Rule> arithmetic_rules();
std::vector<Rule> data_movement_rules();
Rule rule_folding_what_cannot_run();

using Lowering = Outcome (*)(const Op&, Rewriter&);
// No codes means any operator. `lower` must take care of a fused activation, and of quantized operands.
Rule lowering_rule(std::vector<OpCode> codes, Lowering lower);

}  // namespace circleopt
