// Names in messages. A converter joins the names of all the operators that it fused, which can fill a screen.
#pragma once

#include "support/error.h"

namespace circleopt {

// printable(), with the middle of a long name left out. quote() shortens in this way.
std::string shortened(std::string_view name);
// For what the user has to find or type again, such as a path.
std::string quote_in_full(std::string_view name);

}  // namespace circleopt
