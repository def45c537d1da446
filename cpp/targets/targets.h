// What each runtime can run, and lowering to it.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

// Rewrites what the context's target cannot run, and refuses the rest with an Error that names it. For Circle, or no
// target, it warns of what ONE's kernels get wrong. Shapes must have been inferred.
void lower_to_target(Model& model, Context& context);

// Gives each new operator the version that its types and options need.
void assign_versions(Model& model);

}  // namespace circleopt
