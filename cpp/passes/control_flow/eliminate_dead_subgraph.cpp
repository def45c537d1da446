#include <unordered_set>

#include "ir/verify.h"
#include "passes/shared_passes.h"
#include "rewrite/pass.h"

namespace circleopt {
namespace {

// Operators and signatures hold subgraphs by reference, and numbers are given on saving, so none needs renumbering.
void run(Model& model, Context& context) {
  const std::vector<Graph*> reached = reachable_graphs(model.entry_graphs());
  const std::unordered_set<Graph*> live(reached.begin(), reached.end());
  std::vector<Graph*> dead;
  for (Graph* graph : model.graphs()) {
    if (live.contains(graph)) continue;
    dead.push_back(graph);
    context.changed("eliminate_dead_subgraph", nullptr, text("removed subgraph ", quote(graph->name)));
  }
  model.remove_graphs(dead);
}

}  // namespace

const RegisterPass kEliminateDeadSubgraph({
    .name = "eliminate_dead_subgraph",
    .help = "Remove the subgraphs that neither subgraph 0 nor a signature reaches; it always runs.",
    .in_o1 = true,
    .stage = Pass::Stage::kFinish,
    .aliases = {"remove_deadgraph"},
    .run = run,
});

}  // namespace circleopt
