// Constant folding, for passes and targets that need it as a step of their own.
#pragma once

#include "rewrite/pass.h"
#include "rewrite/views.h"

namespace circleopt {

// The rules of `fold_constants`.
std::vector<Rule> folding_rules();

// Applies them in every live subgraph until nothing is left to fold, and infers shapes again. Shapes must have been
// inferred. The report names `fold_constants`. Returns whether anything changed.
bool fold_constants(Model& model, Context& context);

}  // namespace circleopt
