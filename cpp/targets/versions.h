// Operator versions, as TFLite's converter gives them.
#pragma once

#include "ir/model.h"

namespace circleopt {

// Gives each new operator the version that its types and options need.
void assign_versions(Model& model);

}  // namespace circleopt
