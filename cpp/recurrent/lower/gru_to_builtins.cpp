// A GRU as TFLite's builtins: one projection of all steps' inputs, then eleven operators a step, unrolled or in a loop.
#include <algorithm>
#include <cmath>

#include "passes/shared_passes.h"
#include "recurrent/lower/gru.h"
#include "recurrent/lower/loop_builder.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr int64_t kOperatorsPerStep = 11;
// XNNPACK packs the weights anew for each operator that reads them. Past this size, unrolled steps lose more to the
// cache than they save on the loop, unless all of their copies fit in it.
constexpr int64_t kMaxUnrolledUnits = 128;
constexpr int64_t kCachedWeights = 256 * 1024;  // floats
constexpr int64_t kBlockOfUnknownLength = 32;

// The gates z and r go through the same operators side by side, and the candidate n through others.
struct Halves {
  Tensor *gates = nullptr, *candidate = nullptr;
};

struct Affine {
  Halves weights, bias;

  Halves of(Builder& b, Tensor* x, bool keep_rank = false) const {
    const auto product = [&](Tensor* w, Tensor* plus) {
      return folded(b, b.op(FULLY_CONNECTED, {x, w, plus}, {{"keep_num_dims", keep_rank}}));
    };
    return {product(weights.gates, bias.gates), product(weights.candidate, bias.candidate)};
  }
};

Halves import(LoopBuilder& loop, Halves outer) { return {loop.import(outer.gates), loop.import(outer.candidate)}; }
Affine import(LoopBuilder& loop, const Affine& outer) {
  return {import(loop, outer.weights), import(loop, outer.bias)};
}

// `projected` is W x + bw, and `axis` the constant 1.
Tensor* step(Builder& b, Halves projected, const Affine& recurrent, Tensor* h, Tensor* axis) {
  const Halves c = recurrent.of(b, h);
  Tensor* gates = b.op(LOGISTIC, {b.op(ADD, {projected.gates, c.gates})});
  const std::vector<Tensor*> z_r = b.op_n(SPLIT, {axis, gates}, 2, {{"num_splits", 2}});
  Tensor* n = b.op(TANH, {b.op(ADD, {projected.candidate, b.op(MUL, {z_r[1], c.candidate})})});
  return b.op(ADD, {n, b.op(MUL, {z_r[0], b.op(SUB, {h, n})})});
}

class GruLowering {
 public:
  // GRUs that share weights share their halves. The driver goes in order, so a half is computed before later users.
  using SharedHalves = std::map<const Tensor*, Halves>;

  GruLowering(const GruView& gru, Builder& builder, SharedHalves& shared)
      : gru_(gru),
        b_(builder),
        shared_(shared),
        projection_{halves(gru.input_weights), halves(gru.input_bias, /*is_bias=*/true)},
        recurrent_{halves(gru.recurrent_weights), halves(gru.recurrent_bias, /*is_bias=*/true)},
        state_(reshaped(builder, gru.state, {gru.batch, gru.units})) {}

  Tensor* unrolled() {
    const Halves all = projection_.of(b_, gru_.input);
    const std::vector<Tensor*> gates = b_.split(all.gates, 0, gru_.steps);
    const std::vector<Tensor*> candidates = b_.split(all.candidate, 0, gru_.steps);
    Tensor *axis = b_.int_scalar(1), *h = state_;
    std::vector<Tensor*> states;
    for (int64_t t = 0; t < gru_.steps; ++t)
      states.push_back(h = step(b_, {gates[t], candidates[t]}, recurrent_, h, axis));
    return gru_.is_sequence ? b_.reshape(b_.concat(states, 0), {gru_.steps, gru_.batch, gru_.units}) : as_row(b_, h);
  }

  Tensor* loop() {
    const Halves projected = projection_.of(b_, gru_.input, /*keep_rank=*/true);
    Tensor* length = b_.dim(gru_.input, 0);
    Tensor* limit = reshaped(b_, length, {});
    if (gru_.is_sequence) return loop_over_blocks(projected, length, limit);
    LoopBuilder steps(b_, "gru_steps", {state_});
    Tensor* h = step_at(steps, steps.counter(), projected, recurrent_);
    return as_row(b_, steps.finish({h}, limit)[0]);
  }

 private:
  Halves halves(Tensor* whole, bool is_bias = false) {
    if (!whole) return {};
    Halves& known = shared_[whole];
    if (known.gates && !known.gates->is_erased() && !known.candidate->is_erased() && !whole->is_variable) return known;
    if (is_bias) whole = reshaped(b_, whole, {3 * gru_.units});
    return known = {rows(b_, whole, 0, 2 * gru_.units), rows(b_, whole, 2 * gru_.units, gru_.units)};
  }

  Tensor* as_row(Builder& b, Tensor* h) const { return b.reshape(h, {1, gru_.batch, gru_.units}); }

  // The loop carries the state first.
  static Tensor* step_at(LoopBuilder& loop, Tensor* time, Halves projected, const Affine& recurrent) {
    Builder& b = loop.body();
    const Halves all = import(loop, projected);
    const Halves now = {b.op(GATHER, {all.gates, time}), b.op(GATHER, {all.candidate, time})};
    return step(b, now, import(loop, recurrent), loop.carried(0), b.int_scalar(1));
  }

  static Tensor* with_rows(Builder& b, Tensor* all, Tensor* part, Tensor* first) {
    return b.op(DYNAMIC_UPDATE_SLICE, {all, part, b.op(MUL, {first, b.ints({1, 0, 0})})});
  }

  Tensor* shape_of_rows(Tensor* count) {
    return folded(b_, b_.concat({count, b_.dim(gru_.input, 1), b_.ints({gru_.units})}, 0));
  }
  Tensor* zero_rows(Tensor* count) { return b_.op(FILL, {shape_of_rows(count), b_.scalar(0)}); }

  // LiteRT copies all that a loop carries at each turn. So the steps fill a short block, and only the loop around them,
  // which turns once for each block, carries the sequence. The last block may hold rows to spare.
  Tensor* loop_over_blocks(Halves projected, Tensor* length, Tensor* limit) {
    const bool is_known = gru_.steps >= 0;
    const auto size = is_known ? static_cast<int64_t>(std::ceil(std::sqrt(gru_.steps))) : kBlockOfUnknownLength;
    Tensor* room = is_known ? b_.ints({(gru_.steps + size - 1) / size * size}) : b_.op(ADD, {length, b_.ints({size})});

    LoopBuilder blocks(b_, "gru_blocks", {state_, zero_rows(b_.ints({size})), zero_rows(room)});
    Builder& outer = blocks.body();
    Tensor* left = outer.op(SUB, {blocks.import(limit), blocks.counter()});
    Tensor* count = outer.op(MINIMUM, {left, outer.int_scalar(size)});

    LoopBuilder steps(outer, "gru_steps", {blocks.carried(0), blocks.carried(1)});
    Builder& inner = steps.body();
    Tensor* time = inner.op(ADD, {steps.import(blocks.counter()), steps.counter()});
    Tensor* h = step_at(steps, time, import(blocks, projected), import(blocks, recurrent_));
    std::vector<Tensor*> next =
        steps.finish({h, with_rows(inner, steps.carried(1), as_row(inner, h), steps.counter())}, count);

    next.push_back(with_rows(outer, blocks.carried(2), next[1], blocks.counter()));
    Tensor* sequence = blocks.finish(next, limit, size)[2];
    if (is_known) return b_.slice(sequence, 0, 0, gru_.steps);
    Tensor* shape = shape_of_rows(length);  // the RESHAPE moves nothing, and tells inference the shape
    return b_.op(RESHAPE, {b_.op(SLICE, {sequence, b_.ints({0, 0, 0}), shape}), shape});
  }

  const GruView& gru_;
  Builder& b_;
  SharedHalves& shared_;
  const Affine projection_, recurrent_;
  Tensor* const state_;
};

bool unrolling_is_faster(const GruView& gru) {
  if (gru.steps == 1) return true;
  return gru.batch >= 0 &&
         (gru.units <= kMaxUnrolledUnits || element_count({gru.steps, 3, gru.units, gru.units}) <= kCachedWeights);
}

Outcome lower(const Op& op, Rewriter& rewriter, GruLowering::SharedHalves& shared) {
  const GruView gru(op);
  if (Tensor* result = gru.trivial_result(rewriter)) return Outcome(result).saying("no step to compute");
  Context& context = rewriter.context;
  const bool no_loop = !context.target().can.dynamic_shapes;
  const bool asked = context.is_named(*kUnrollWhile);
  const std::string why_not = gru.steps < 0
                                  ? "its number of steps is unknown; --input_shape fixes it"
                                  : GruView::past_limit(element_count({gru.steps, kOperatorsPerStep}), context);
  if (no_loop && !why_not.empty()) return decline("it must be unrolled, but ", why_not);

  const bool unroll = why_not.empty() && (no_loop || asked || unrolling_is_faster(gru));
  GruLowering lowering(gru, rewriter, shared);
  Tensor* result = unroll ? lowering.unrolled() : lowering.loop();
  GruView::shorten_names(rewriter);
  for (const Op* made : rewriter.made_ops())
    if (asked && made->code == WHILE) context.declined(kUnrollWhile->name, made, why_not);
  return Outcome(result).saying(unroll ? text(gru.steps, gru.steps == 1 ? " step" : " unrolled steps", " of builtins")
                                       : "a loop of builtins");
}

}  // namespace

std::vector<Rule> gru_to_builtins_rules() {
  return {{pattern::op(GRU), [shared = std::make_shared<GruLowering::SharedHalves>()](const Match& match, Rewriter& r) {
             return lower(match.root(), r, *shared);
           }}};
}

}  // namespace circleopt
