// fuse_lstm: an LSTM, as a loop or unrolled, becomes UNIDIRECTIONAL_SEQUENCE_LSTM.
#include <algorithm>

#include "passes/priority.h"
#include "passes/recurrent/recognition.h"
#include "passes/shared_passes.h"

namespace circleopt {
namespace {

LayerResults build_lstm(Rewriter& rewriter, const RecurrentLayer& layer, const FoundLayer& found) {
  if (layer.cell.kind != CO_CELL_LSTM)
    decline("it is ", layer.cell.kind == CO_CELL_GRU ? "a GRU" : "a simple RNN", ", not an LSTM; -O1 takes it");
  const std::vector<Graph*> entries = rewriter.graph().model().entry_graphs();
  require(std::count(entries.begin(), entries.end(), &rewriter.graph()),
          "it may run several times in one call, and the fused LSTM would carry its state over");
  const std::string why_not = why_not_tflite_operator(layer);
  require(why_not.empty(), why_not);
  require(!found.needs.final_cell, "its final cell state is used, and the fused LSTM does not give it");
  rewriter.warn(
      "the fused LSTM keeps its state from call to call, where the layer began at zero: reset the runtime's "
      "variables before each sequence");
  return as_tflite_operator(rewriter, layer);
}

}  // namespace

const RegisterPass kFuseLstm({
    .name = "fuse_lstm",
    .help = "Turn an LSTM, as a WHILE loop or unrolled, into UNIDIRECTIONAL_SEQUENCE_LSTM, which keeps its state "
            "between calls.",
    .effect = Pass::Effect::kChangesState,
    .stage = Pass::Stage::kRecognize,
    .priority = priority::kFuseLstm,
    .rules = [] { return recognition_rules(build_lstm); },
});

}  // namespace circleopt
