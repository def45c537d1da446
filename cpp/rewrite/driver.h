// Runs passes: their functions over the whole model, and their rules until none fires.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

// The one runner of passes: each pass's `run` in turn, then all of their rules. Shapes must have been inferred, and are
// again afterwards. Returns whether anything changed.
bool run_passes(Model& model, const std::vector<const Pass*>& passes, Context& context);

// Runs the rules of `passes` over every live subgraph, from a worklist, in time linear in the graph. Shapes must have
// been inferred. Rules that undo each other end in an Error that names their passes. Returns whether anything changed.
bool apply_rules(Model& model, const std::vector<const Pass*>& passes, Context& context);

// The Error for rewrites that go round in a circle. It names the passes of the latest changes.
[[noreturn]] void fail_to_settle(const Context& context);

// Erases `op` if nothing uses it and it has no side effects, and then in turn what it read.
void erase_if_dead(Op* op);

}  // namespace circleopt
