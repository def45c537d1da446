#include "analysis/effects.h"

#include <algorithm>

#include "ir/verify.h"
#include "ops/core/op.h"

namespace circleopt {
namespace {

bool reaches(const Op& op, Trait trait) {
  const auto has_trait = [trait](const Op& one) {
    const OpDef* def = find_op_def(one);
    return !def || def->is(trait) || std::any_of(one.inputs().begin(), one.inputs().end(), [](auto* input) {
      return input && input->is_variable;
    });
  };
  if (has_trait(op)) return true;
  if (op.callees.empty()) return false;
  for (const Graph* graph : reachable_graphs(op.callees))
    for (const Op* inner = graph->first(); inner; inner = inner->next())
      if (has_trait(*inner)) return true;
  return false;
}

}  // namespace

bool has_side_effects(const Op& op) { return reaches(op, kWritesState); }
bool is_pure(const Op& op) { return !reaches(op, kStateful); }

}  // namespace circleopt
