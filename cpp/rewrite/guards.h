// The guards that many passes share. The driver judges them by what a rule has built.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

extern const Guard kTargetHasKernels;
extern const Guard kWeightsDoNotGrow;

// For the passes that fuse or decompose arithmetic.
inline const std::vector<const Guard*> kArithmeticGuards = {&kTargetHasKernels, &kWeightsDoNotGrow};

}  // namespace circleopt
