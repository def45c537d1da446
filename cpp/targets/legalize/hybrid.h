// Float layers with integer weights, which dynamic-range quantization gives, for runtimes that have no kernel for them.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

bool is_hybrid(const Op& op);

// Quantized weights in float. The first widens them each time that the model runs, and is null if the target cannot.
Tensor* widened_at_run_time(Rewriter& rewriter, Tensor* weights);
Tensor* stored_as_float(Rewriter& rewriter, Tensor* weights);

// Whether a float copy of its weights is small enough to be made in the arena at each call.
bool widens_in_arena(const Op& op, const Context& context);

// They fire only on hybrid operators that the context's target cannot run.
std::vector<Rule> hybrid_rules();

}  // namespace circleopt
