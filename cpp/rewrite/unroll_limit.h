// The bound on everything that writes a sequence's steps out one after the other.
#pragma once

#include "rewrite/pass_options.h"

namespace circleopt {

inline const Option<int64_t> kUnrollLimit({"unroll_limit", "OPERATORS", "20000",
                                           "The most operators that unrolling one loop or layer may make."},
                                          parse_count);

}  // namespace circleopt
