// fuse_gru: a GRU in any spelling, with or without a loop around it, becomes Circle's operator.
#include <algorithm>
#include <unordered_set>

#include "passes/priority.h"
#include "passes/recurrent/last_step.h"
#include "passes/shared_passes.h"
#include "recurrent/recognize/chain.h"
#include "recurrent/recognize/scan.h"
#include "rewrite/unroll_limit.h"

namespace circleopt {
namespace {

using namespace pattern;

constexpr char kName[] = "fuse_gru";
constexpr int64_t kOperatorsPerChainedStep = 2;

constexpr Guard kNoChain = {"ONE's kernels would need a chain of GRUs that cannot be built"};
constexpr Guard kWouldUnrollAgain = {"the steps are unrolled already and the target has no GRU"};

struct Sizes {
  int64_t steps, batch;
  bool sequence;
};

// -O1 gives Circle only what ONE's kernels compute rightly. Lowering chains the rest, which needs static sizes.
void check_safe_to_deploy(const Rewriter& rewriter, const Sizes& sizes) {
  const Context& context = rewriter.context;
  if (!context.target().has_kernel(OpCode::GRU) || (sizes.batch == 1 && !sizes.sequence)) return;
  const int64_t links = element_count({sizes.sequence ? sizes.steps : 1, sizes.batch});
  const std::string why = "ONE's kernels need a chain of GRUs for a batch or a sequence, and ";
  if (links < 0) rewriter.hold_back(kNoChain, why + "its sizes are not known (fix them with --input_shape)");
  if (links > context.options[kUnrollLimit] / kOperatorsPerChainedStep)
    rewriter.hold_back(kNoChain, why + "that is past --unroll_limit");
}

class Fuser {
 public:
  Outcome loop(const Op& op, Rewriter& rewriter) {
    const GruScan scan(op);
    const Sizes sizes{scan.steps(), scan.batch(), scan.needs_sequence()};
    check_safe_to_deploy(rewriter, sizes);
    scan.replace_results(rewriter, gru(rewriter, scan.cell, scan.input(rewriter), scan.initial_state(), sizes));
    if (rewriter.replacements.empty()) return decline("none of its results is used");
    return edited().saying(summary(scan.cell, sizes));
  }

  Outcome chain(Op& end, Rewriter& rewriter) {
    // A cell in a loop that was declined is that loop's business.
    if (declined_bodies.contains(&end.graph())) return skip();
    const std::optional<GruChain> chain = find_gru_chain(end);
    if (!chain) return skip();
    if (!rewriter.context.target().has_kernel(OpCode::GRU))
      rewriter.hold_back(kWouldUnrollAgain, "the target has no GRU, so lowering would unroll these steps again");
    const Shape& shape = end.output()->shape;
    const Sizes sizes{static_cast<int64_t>(chain->states.size()), element_count(shape, 0, shape.size() - 1),
                      chain->needs_sequence};
    check_safe_to_deploy(rewriter, sizes);
    for (Op* op : chain->independent) end.graph().move(op, &end);

    Tensor* x = stack_steps(rewriter, chain->inputs);
    Tensor* state = chain->cell.state ? chain->cell.state : repeated(rewriter, chain->cell.folded_state, x);
    Tensor* fused = gru(rewriter, chain->cell, x, state, sizes);
    const std::vector<Tensor*> steps = sizes.sequence
                                           ? rewriter.op_n(OpCode::UNPACK, {fused}, sizes.steps, {{"num", sizes.steps}})
                                           : std::vector{fused};
    for (size_t i = 0; i < steps.size(); ++i) {
      Tensor* old = chain->states[chain->states.size() - steps.size() + i];
      rewriter.replace(old, rewriter.reshape(steps[i], old->shape));
    }
    return edited().saying(summary(chain->cell, sizes));
  }

  std::unordered_set<const Graph*> declined_bodies;

 private:
  // A row for each of the batch of `x`.
  static Tensor* repeated(Builder& builder, const Floats& row, Tensor* x) {
    const auto units = static_cast<int64_t>(row.size());
    if (x->shape[1] < 0)
      return builder.op(OpCode::TILE,
                        {builder.floats(row, {1, units}), builder.concat({builder.dim(x, 1), builder.ints({1})}, 0)});
    require(element_count({x->shape[1], units}) <= 1 << 26, "its initial state is too large to store");
    Floats rows;
    for (int64_t i = 0; i < x->shape[1]; ++i) rows.insert(rows.end(), row.begin(), row.end());
    return builder.floats(std::move(rows), {x->shape[1], units});
  }

  Tensor* gru(Rewriter& rewriter, const GruCell& cell, Tensor* x, Tensor* state, const Sizes& sizes) {
    const Gate* gates[] = {&cell.update, &*cell.reset, &cell.candidate};
    const bool keep_half = rewriter.context.target().can.float16_weights;
    std::vector<Matrix> input_weights, state_weights;
    for (const Gate* gate : gates) {
      input_weights.push_back(gate->input_weights);
      state_weights.push_back(*gate->state_weights);
    }
    const auto bias = [&](Floats Gate::* side) -> Tensor* {
      Floats values;
      for (const Gate* gate : gates) values.insert(values.end(), (gate->*side).begin(), (gate->*side).end());
      const auto count = static_cast<int64_t>(values.size());
      return std::count(values.begin(), values.end(), 0.0f) == count ? nullptr : rewriter.floats(values, {count});
    };
    return rewriter.op(OpCode::GRU,
                       {x, weights_.stacked(rewriter, input_weights, keep_half), bias(&Gate::input_bias),
                        weights_.stacked(rewriter, state_weights, keep_half), bias(&Gate::state_bias), state},
                       {{"return_sequences", sizes.sequence}, {"time_major", true}});
  }

  static std::string summary(const GruCell& cell, const Sizes& sizes) {
    const auto size = [](int64_t dim) { return dim < 0 ? "any" : text(dim); };
    return text("a GRU with ", cell.update.input_weights.rows, " units: steps ", size(sizes.steps), ", batch ",
                size(sizes.batch), ", inputs ", cell.update.input_weights.columns,
                sizes.sequence ? ", sequence" : ", last state");
  }

  WeightWriter weights_;
};

// The steps of a fused chain, stacked again by the model, are the GRU's own result.
Outcome restack(const Match& match, Rewriter& rewriter) {
  const Op& op = match.root();
  bool reversed = false;
  Tensor* sequence = unpacked_sequence(op.inputs(), reversed);
  if (!sequence || !sequence->producer() || sequence->producer()->code != OpCode::GRU) return skip();
  const Shape& shape = op.output()->shape;
  const size_t axis = normalize_axis(op.int_option("axis"), shape.size());
  if (axis + 1 == shape.size() || shape[axis] != sequence->shape[0]) return skip();
  const bool time_major = element_count(shape, 0, axis) == 1;
  if (!time_major && element_count(shape, axis + 1, shape.size() - 1) != 1) return skip();
  if (reversed) sequence = rewriter.op(OpCode::REVERSE_V2, {sequence, rewriter.ints({0})});
  Tensor* result = rewriter.reshape(time_major ? sequence : rewriter.transpose(sequence, {1, 0, 2}), shape);
  return Outcome(result).saying("the GRU's own sequence");
}

std::vector<Rule> rules() {
  const auto fuser = std::make_shared<Fuser>();
  const auto loop = [fuser](const Match& match, Rewriter& rewriter) {
    fuser->declined_bodies.insert(match.root().callees[1]);
    return fuser->loop(match.root(), rewriter);
  };
  const auto chain = [fuser](const Match& match, Rewriter& rewriter) { return fuser->chain(match.root(), rewriter); };
  const auto is_plain_float = [](const Tensor& result) {
    return result.type == TensorType::FLOAT32 && result.producer()->activation() == Activation::NONE;
  };
  return {{op(OpCode::WHILE).with_quantized(), loop, /*may_retype=*/true},
          {op_among({OpCode::ADD, OpCode::SUB, OpCode::MUL}).where(is_plain_float), chain, /*may_retype=*/true},
          {op_among({OpCode::PACK, OpCode::CONCATENATION}).where(is_plain_float), restack},
          last_step_rule()};
}

}  // namespace

const RegisterPass kFuseGru({
    .name = kName,
    .help = "Turn a GRU, as a WHILE loop, unrolled or as one streaming step, into Circle's GRU operator.",
    .in_o1 = true,
    .stage = Pass::Stage::kRecognize,
    .priority = priority::kFuseGru,
    .guards = {&kNoChain, &kWouldUnrollAgain},
    .rules = rules,
});

}  // namespace circleopt
