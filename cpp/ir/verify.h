// What every model must satisfy before anything walks it.
#pragma once

#include "ir/model.h"

namespace circleopt {

// Checks what memory safety and termination need: constants as large as their shapes, operators after those that they
// read, and no subgraph that calls itself. The meaning of an operator is checked when it is run or rewritten.
void verify(const Model& model);

// Every graph that `roots` reach, each before those that it calls. A cycle of calls is an Error.
std::vector<Graph*> reachable_graphs(const std::vector<Graph*>& roots);

}  // namespace circleopt
