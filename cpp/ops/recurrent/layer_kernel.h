// The interpreter's kernel of the internal recurrent operator.
#pragma once

#include "ops/core/op.h"

namespace circleopt {

void run_recurrent_layer(Call& call);

}  // namespace circleopt
