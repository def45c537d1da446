// Runs each recognizer on each operator, and summarizes what it finds, as layers.h shows.
//
//   x -> REVERSE_V2 -> WHILE(two cells) -> y    =>    two backward layers
#include "recurrent/recognize/layers.h"

#include <algorithm>
#include <unordered_set>

#include "ir/verify.h"
#include "recurrent/recognize/chain.h"
#include "recurrent/recognize/operators.h"
#include "recurrent/recognize/scan.h"
#include "recurrent/recognize/sequence.h"
#include "rewrite/views.h"

namespace circleopt {
namespace {

// The narrowest type in which the model stores any of the blocks.
TensorType stored_type(const std::vector<Matrix>& blocks) {
  const auto is_narrower = [](const Matrix& a, const Matrix& b) { return bit_width(a.type) < bit_width(b.type); };
  return std::min_element(blocks.begin(), blocks.end(), is_narrower)->type;
}

bool is_backward(const Scan::Layer& layer) {
  if (layer.feeder) return is_backward(*layer.feeder);
  const ScannedRead& read = *layer.read;
  const bool is_reversed = read.sequence->rank() == 3 && arrangement_of(read.sequence, read.axis).is_reversed;
  return is_reversed != (read.index.stride < 0);
}

class Survey {
 public:
  std::vector<LayerSummary> layers;

  void visit(Op& op) {
    const std::vector<OpCode>& codes = tflite_layer_codes();
    if (op.code == OpCode::WHILE) return add_loop(op);
    if (!op.is_checked) return;
    if (op.code == OpCode::GRU) return add_circle_gru(op);
    if (is_recurrent_layer(op)) return add_internal(op);
    if (std::count(codes.begin(), codes.end(), op.code)) return add_tflite_operator(op);
    if (!bodies_.contains(&op.graph()) && !chained_.contains(op.output())) add_chain(op);
  }

 private:
  LayerSummary& add(const Op& op, const char* form, const co_recurrent_cell& cell, int64_t steps, int64_t batch) {
    return layers.emplace_back(
        LayerSummary{std::string(name_of(cell.kind)), form, &op, steps, batch, cell.inputs, cell.units, cell});
  }

  LayerSummary& add(const Op& op, const char* form, const Cell& cell, int64_t steps, int64_t batch) {
    LayerSummary& layer = add(op, form, cell.descriptor, steps, batch);
    layer.input_weights = stored_type(cell.input_weights());
    layer.recurrent_weights = stored_type(cell.state_weights());
    return layer;
  }

  void add_loop(const Op& op) {
    bodies_.insert(op.callees.begin(), op.callees.end());
    LayerSummary other = {.kind = "other", .form = "loop", .op = &op};
    try {
      require(op.is_checked, "the loop is malformed");
      other.steps = Loop(op).trips();
      const Scan scan(op);
      for (const Scan::Layer* layer : scan.layers()) {
        co_recurrent_cell& cell = *add(op, "loop", layer->cell, scan.steps(), layer->batch).cell;
        cell.backward = is_backward(*layer);
        if (layer->mask) cell.mask = layer->needs.mask_mode();
      }
    } catch (const Decline& why) {
      other.reason = why.what();
      layers.push_back(std::move(other));
    }
  }

  void add_chain(Op& op) {
    try {
      const std::optional<Chain> chain = Chain::starting_at(op);
      if (!chain || chain->is_only_for_its_shape()) return;
      chained_.insert(chain->ends().begin(), chain->ends().end());
      LayerSummary& layer = add(op, "unrolled", chain->cell(), chain->steps(), chain->batch());
      layer.cell->backward = chain->is_backward();
      add_mask(*chain, layer);
    } catch (const Decline&) {
      // A near miss without a loop is no layer, and stands in no target's way.
    }
  }

  static void add_mask(const Chain& chain, LayerSummary& layer) {
    try {
      const Needs needs = chain.needs();
      if (chain.is_masked()) layer.cell->mask = needs.mask_mode();
    } catch (const Decline& why) {
      layer.cell.reset();
      layer.reason = why.what();
    }
  }

  void add_circle_gru(const Op& op) {
    const Shape& input = op.input(0)->shape;
    co_recurrent_cell cell = standard_cell(CO_CELL_GRU);
    cell.inputs = static_cast<int32_t>(input[2]);
    cell.units = static_cast<int32_t>(op.output()->shape.back());
    LayerSummary& layer = add(op, "operator", cell, input[0], input[1]);
    const auto type_of = [](const Tensor* weights) {
      return float16_source(weights) ? TensorType::FLOAT16 : weights->type;
    };
    layer.input_weights = type_of(op.input(1));
    layer.recurrent_weights = type_of(op.input(3));
  }

  void add_internal(const Op& op) {
    const RecurrentLayer view = RecurrentLayer::of(op);
    LayerSummary& layer = add(op, "operator", view.cell, view.steps(), view.batch());
    layer.input_weights = view.input_weights->type;
    layer.recurrent_weights = view.recurrent_weights->type;
  }

  void add_tflite_operator(const Op& op) {
    const Shape& input = op.input(0)->shape;
    if (input.size() < 2 || !op.output()->rank()) return;
    const bool is_step = op.code == OpCode::LSTM || op.code == OpCode::RNN;
    const bool time_major = !is_step && op.int_option("time_major");
    const int64_t steps = is_step ? 1 : input[time_major ? 0 : 1];
    const int64_t batch = input[time_major ? 1 : 0];
    try {
      for (const Cell& cell : cells_of_tflite_layer(op)) add(op, "operator", cell, steps, batch);
    } catch (const Decline& why) {
      layers.push_back({std::string(name_of(kind_of_tflite_layer(op))), "operator", &op, steps, batch, input.back(),
                        op.output()->shape.back()});
      layers.back().reason = why.what();
    }
  }

  std::unordered_set<const Graph*> bodies_;
  std::unordered_set<const Tensor*> chained_;
};

}  // namespace

std::vector<LayerSummary> find_recurrent_layers(Model& model) {
  Survey survey;
  for (const Graph* graph : reachable_graphs(model.entry_graphs()))
    for (Op* op : graph->ops()) survey.visit(*op);
  return std::move(survey.layers);
}

}  // namespace circleopt
