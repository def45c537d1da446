// The whole of an optimization: shapes, the passes by stage, the target, and cleaning up.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

// Edits `model`; after an Error it may be half done, so work on a clone. The report is left in `context`.
void optimize(Model& model, Context& context);

// The file for a dialect. Operators that only Circle has are lowered, in a clone, for TFLite. Warnings go to `report`.
std::vector<Bytes> export_model(const Model& model, Dialect dialect, Report& report);

}  // namespace circleopt
