// Guards against rewrites that are right in real numbers, but may change a float result by more than its rounding.
#pragma once

#include "rewrite/guards.h"

namespace circleopt {

// 1080 * 224 / 1080 is 224, and 1080 * (224 / 1080) is a little less: a CAST then gives 223.
extern const Guard kNoStepFollows;

// For the passes that regroup sums and products.
inline const std::vector<const Guard*> kRegroupingGuards = {&kTargetHasKernels, &kWeightsDoNotGrow, &kNoStepFollows};

// Whether every element is provably a positive normal number, as in a variance plus an epsilon.
bool is_positive(const Tensor& x);

// Whether x holds the user's own numbers, which no arithmetic has rounded yet.
bool is_unrounded_input(const Tensor& x);

}  // namespace circleopt
