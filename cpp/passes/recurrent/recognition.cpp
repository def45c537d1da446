#include "passes/recurrent/recognition.h"

#include <algorithm>
#include <unordered_set>

#include "passes/recurrent/last_step.h"
#include "recurrent/recognize/chain.h"
#include "recurrent/recognize/operators.h"
#include "recurrent/recognize/scan.h"
#include "recurrent/recognize/sequence.h"

namespace circleopt {
namespace {

using namespace pattern;
using enum BuiltinOperator;

std::string summary_of(const RecurrentLayer& layer, const FoundLayer& found) {
  const auto size = [](int64_t dim) { return dim < 0 ? "any" : text(dim); };
  return text(layer.cell.kind == CO_CELL_GRU ? "a " : "an ", name_of(layer.cell.kind), " with ", layer.units(),
              " units: steps ", size(layer.steps()), ", batch ", size(layer.batch()), ", inputs ", layer.features(),
              layer.mask ? ", masked" : "", found.needs.sequence() ? ", sequence" : ", last state");
}

// What one sweep over the model remembers.
class Recognizer {
 public:
  explicit Recognizer(BuildLayer build) : build_(std::move(build)) {}

  Outcome loop(const Op& op, Rewriter& rewriter) {
    loop_bodies_.insert(op.callees[1]);
    Scan(op).replace(rewriter, emitter(rewriter));
    return edited().saying(summary_);
  }

  Outcome chain(Op& end, Rewriter& rewriter) {
    // A cell in a loop that was declined is that loop's business, and a later step that of its chain.
    if (loop_bodies_.contains(&end.graph()) || chained_.contains(end.output())) return skip();
    const std::optional<Chain> chain = Chain::starting_at(end);
    if (!chain) return skip();
    chained_.insert(chain->ends().begin(), chain->ends().end());
    if (chain->is_only_for_its_shape()) return state_of_same_shape(*chain);
    chain->replace(rewriter, emitter(rewriter));
    return edited().saying(summary_);
  }

  Outcome tflite_layer(const Op& op, Rewriter& rewriter) {
    std::vector<Tensor*> values = replace_tflite_layer(rewriter, op, emitter(rewriter));
    return Outcome(std::move(values)).saying(summary_);
  }

 private:
  static Outcome state_of_same_shape(const Chain& chain) {
    Tensor* state = chain.cell().skeleton.hidden.tensor;
    if (!state || !same_shape(state->shape, chain.ends()[0]->shape)) return skip();
    return Outcome(state).saying("nothing, since only the shape of this step is used");
  }

  EmitLayer emitter(Rewriter& rewriter) {
    summary_.clear();
    return [this, &rewriter](const FoundLayer& found) {
      const RecurrentLayer layer = operands_of(rewriter, weights_, found);
      summary_ += (summary_.empty() ? "" : "; ") + summary_of(layer, found);
      return build_(rewriter, layer, found);
    };
  }

  const BuildLayer build_;
  WeightWriter weights_;
  std::string summary_;
  std::unordered_set<const Graph*> loop_bodies_;
  std::unordered_set<const Tensor*> chained_;
};

// It is the sequence of a recurrent operator, with its time along that axis.
bool is_sequence_of_layer(const Arrangement& arrangement) {
  const Op* op = arrangement.source->producer();
  if (!op || !op->is_checked || op->output() != arrangement.source) return false;
  if (is_recurrent_layer(*op)) return RecurrentLayer::of(*op).time_axis() == arrangement.time_axis;
  return (op->code == GRU || op->code == UNIDIRECTIONAL_SEQUENCE_LSTM) && arrangement.time_axis == 0;
}

// The steps of a fused chain, stacked again by the model, are the layer's own sequence.
Outcome restack(const Match& match, Rewriter& rewriter) {
  const Op& op = match.root();
  const std::optional<Arrangement> steps = unpacked_sequence(op.inputs());
  if (!steps || !is_sequence_of_layer(arrangement_of(steps->source, steps->time_axis))) return skip();
  const Shape& shape = op.output()->shape;
  const size_t axis = normalize_axis(op.int_option("axis"), shape.size());
  // Time comes before all of a step's rows, or after all of them and before its columns.
  const bool is_last_axis = axis + 1 == shape.size();
  if (is_last_axis && op.code == PACK) return skip();
  const bool time_major = element_count(shape, 0, axis) == 1;
  const bool batch_major =
      is_last_axis || (shape[axis] == std::ssize(op.inputs()) && element_count(shape, axis + 1, shape.size() - 1) == 1);
  if (!time_major && !batch_major) return skip();
  Tensor* sequence = arranged(rewriter, *steps, time_major ? 0 : 1);
  return Outcome(rewriter.reshape(sequence, shape)).saying("the layer's own sequence");
}

// A layer that took over the transpose and the reversal of its input has them on its sequence instead, where they meet
// the model's own.
Outcome merge_rearrangements(const Match& match, Rewriter& rewriter) {
  Tensor* result = match.root().output();
  if (result->rank() != 3) return skip();
  for (const size_t time_axis : {0, 1}) {
    const Arrangement arrangement = arrangement_of(result, time_axis);
    const int needed = (arrangement.time_axis != time_axis) + arrangement.is_reversed;
    if (arrangement.operator_count > needed && is_sequence_of_layer(arrangement))
      return Outcome(arranged(rewriter, arrangement, time_axis)).saying("the layer's own sequence");
  }
  return skip();
}

}  // namespace

std::vector<Rule> recognition_rules(BuildLayer build) {
  const auto recognizer = std::make_shared<Recognizer>(std::move(build));
  const auto loop = [=](const Match& match, Rewriter& rewriter) { return recognizer->loop(match.root(), rewriter); };
  const auto chain = [=](const Match& match, Rewriter& rewriter) { return recognizer->chain(match.root(), rewriter); };
  const auto is_float = [](const Tensor& result) { return result.type == TensorType::FLOAT32; };
  const Pattern step_end = op_among(
      {ADD, ADD_N, SUB, MUL, DIV, FULLY_CONNECTED, BATCH_MATMUL, TANH, LOGISTIC, RELU, RELU_0_TO_1, MINIMUM, MAXIMUM});
  return {{op(WHILE).with_quantized(), loop, /*may_retype=*/true},
          {step_end.where(is_float).with_activation().with_quantized(), chain, /*may_retype=*/true},
          {op_among({PACK, CONCATENATION}).where(is_float), restack},
          {op_among({TRANSPOSE, RESHAPE, REVERSE_V2}).where(is_float), merge_rearrangements, /*may_retype=*/true},
          last_step_rule()};
}

Rule tflite_layer_rule(BuildLayer build) {
  const auto recognizer = std::make_shared<Recognizer>(std::move(build));
  const auto rewrite = [=](const Match& match, Rewriter& rewriter) {
    return recognizer->tflite_layer(match.root(), rewriter);
  };
  return {op_among(tflite_layer_codes()).with_activation().with_quantized(), rewrite, /*may_retype=*/true};
}

}  // namespace circleopt
