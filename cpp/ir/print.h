// Models as text for people to read.
#pragma once

#include "ir/model.h"

namespace circleopt {

std::string to_text(const TensorInfo& tensor);  // FLOAT32[1, ?, 3]
std::string to_text(const Op& op);
std::string to_text(const Model& model);

}  // namespace circleopt
