// The interpreter's kernel of the internal recurrent operator in its integer form.
#pragma once

#include "ops/core/op.h"

namespace circleopt {

void run_integer_recurrent_layer(Call& call);

}  // namespace circleopt
