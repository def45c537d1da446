// Float layers with integer weights, which dynamic-range quantization gives, for runtimes that have no kernel for them.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

bool is_hybrid(const Op& op);

// They fire only on hybrid operators that the context's target cannot run.
std::vector<Rule> hybrid_rules();

}  // namespace circleopt
