#include "recurrent/recognize/layers.h"

#include <unordered_set>

#include "ir/verify.h"
#include "recurrent/recognize/chain.h"
#include "recurrent/recognize/scan.h"
#include "support/decline.h"

namespace circleopt {
namespace {

RecurrentLayer scanned(const char* kind, const Op& op, const Scan& scan, const Gate& gate) {
  return {kind, "loop", "", &op, scan.steps(), scan.batch(), gate.input_weights.columns, gate.input_weights.rows};
}

RecurrentLayer describe_loop(const Op& op) {
  RecurrentLayer other{"other", "loop", "the loop is malformed", &op};
  if (!op.is_checked) return other;
  try {
    const GruScan scan(op);
    return scanned("GRU", op, scan, scan.cell.update);
  } catch (const Decline& error) {
    other.reason = error.what();
  }
  try {
    other.steps = Loop(op).trips();
    const LstmScan scan(op);
    return scanned("LSTM", op, scan, scan.cell.forget);
  } catch (const Decline&) {
    return other;
  }
}

RecurrentLayer describe_operator(const Op& op) {
  const bool gru = op.code == OpCode::GRU, time_major = gru || op.int_option("time_major");
  const Shape& x = op.input(0)->shape;
  return {gru ? "GRU" : "LSTM", "operator", "", &op, x[!time_major], x[time_major], x[2], op.output()->shape.back()};
}

std::optional<GruChain> chain_at(Op& op) {
  try {
    return find_gru_chain(op);
  } catch (const Decline&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<RecurrentLayer> find_recurrent_layers(Model& model) {
  std::vector<RecurrentLayer> layers;
  std::unordered_set<const Graph*> bodies;
  std::unordered_set<const Tensor*> chained;
  for (const Graph* graph : reachable_graphs(model.entry_graphs())) {
    for (Op* op : graph->ops()) {
      if (op->code == OpCode::WHILE) {
        layers.push_back(describe_loop(*op));
        bodies.insert(op->callees.begin(), op->callees.end());
      } else if (op->code == OpCode::GRU || op->code == OpCode::UNIDIRECTIONAL_SEQUENCE_LSTM) {
        if (op->is_checked && op->input(0)->rank() == 3) layers.push_back(describe_operator(*op));
      } else if (!bodies.contains(graph) && !chained.contains(op->output())) {
        const std::optional<GruChain> chain = chain_at(*op);
        if (!chain) continue;
        chained.insert(chain->states.begin(), chain->states.end());
        const Shape& state = op->output()->shape;
        layers.push_back({"GRU", "unrolled", "", op, static_cast<int64_t>(chain->states.size()),
                          element_count(state, 0, state.size() - 1), chain->inputs[0].width, state.back()});
      }
    }
  }
  return layers;
}

}  // namespace circleopt
