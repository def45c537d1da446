// fuse_gru: a GRU in any spelling, with or without a loop around it, becomes Circle's operator.
#include "passes/priority.h"
#include "passes/recurrent/recognition.h"
#include "passes/shared_passes.h"

namespace circleopt {
namespace {

LayerResults build_gru(Rewriter& rewriter, const RecurrentLayer& layer, const FoundLayer& found) {
  const std::string why_not = why_not_circle_gru(layer);
  require(why_not.empty(), why_not, "; -O1 takes it",
          layer.cell.kind == CO_CELL_LSTM ? ", and so may --fuse_lstm" : "");
  return as_circle_gru(rewriter, layer, found.needs.sequence());
}

}  // namespace

const RegisterPass kFuseGru({
    .name = "fuse_gru",
    .help = "Turn a GRU, as a WHILE loop, unrolled or as one streaming step, into Circle's GRU operator.",
    .stage = Pass::Stage::kRecognize,
    .priority = priority::kFuseGru,
    .rules = [] { return recognition_rules(build_gru); },
});

}  // namespace circleopt
