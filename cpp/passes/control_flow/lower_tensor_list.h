// Flex tensor lists as plain tensors.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

// Reports under the name `pass`. With `static_only`, a list whose items have an unknown dimension is left alone.
void lower_tensor_lists(Model& model, Context& context, std::string_view pass, bool static_only);

}  // namespace circleopt
