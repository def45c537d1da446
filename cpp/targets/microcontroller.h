// What the records of the microcontroller runtimes share.
#pragma once

#include "targets/legalize/legalizer.h"

namespace circleopt {

// Why no microcontroller runtime takes the operands of `op`, or nothing.
std::string operand_limit(const Op& op);

// The lowering step. It removes the loops and rewrites the operators that the target cannot run, and refuses the rest.
void legalize_for_microcontroller(Legalizer& legalizer);

}  // namespace circleopt
