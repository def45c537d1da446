// Which operators each target can run.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

Dialect dialect_of(Target target);

// Whether the target has a kernel for the operator, for some types at least. CUSTOM counts only where the user can
// bring the kernel: not on onert-micro.
bool target_has(Target target, OpCode code);

// No target has all that Circle has, since saving lowers what the file cannot hold.
bool target_has(const Context& context, OpCode code);

}  // namespace circleopt
