// A layer of whose sequence only the last step is read, as by PyTorch's `output[:, -1]`, gives its last state instead.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

Rule last_step_rule();

}  // namespace circleopt
