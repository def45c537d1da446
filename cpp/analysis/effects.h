// Whether an operator reads or writes state.
#pragma once

#include "ir/model.h"

namespace circleopt {

// It, or something that it calls, may write state or is unknown to us: it must run even if its results are unused.
bool has_side_effects(const Op& op);
// Its results depend on its inputs alone, so it may be folded, merged or moved.
bool is_pure(const Op& op);

}  // namespace circleopt
