// A loop that fills tensor lists or tensors, one item an iteration, as a scan whose time is linear in its length.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

// It skips a loop that would gain nothing, or whose lists it cannot follow; lower_tensor_lists takes those.
Rule scan_rule();
Rule scan_lists_rule();  // only on loops that carry a list

}  // namespace circleopt
