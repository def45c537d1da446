// Drives a variant's GRU: cuts the batch among threads, and the steps into chunks whose inputs are projected at once.
#include <algorithm>

#include "simd/engine.h"
#include "simd/reference.h"

namespace circleopt::simd {
namespace {

struct Call {
  const float* x;
  int64_t steps;
  int64_t batch;
  const float* state;
  bool return_sequences;
  float* y;
};

// How a call is cut: each thread takes blocks of rows through all the steps, a chunk of steps at a time.
struct Schedule {
  int64_t threads;
  int64_t block_rows;
  int64_t chunk_steps;
};

}  // namespace

struct Gru::Impl {
  Engine::Impl* engine;
  int64_t inputs;
  int64_t units;
  PackedWeights input, recurrent;
  ReferenceMatrix reference_input, reference_recurrent;

  int64_t gates() const { return recurrent.panels().outputs; }
  int64_t padded_units() const { return gates() / 3; }

  Schedule plan(const Call& call) const {
    const int64_t weights = gates() * (inputs + units);
    const int64_t threads = engine->parts_for(call.batch, 1.0 * call.steps * call.batch * weights);
    const int64_t block_rows = std::min<int64_t>(divide_up(call.batch, threads), 4 * engine->variant->tile_rows);
    // A chunk is small enough to stay in the cache, yet has enough rows to pay for a pass over the input weights.
    constexpr int64_t kChunkRows = 128;
    return {threads, block_rows, std::clamp<int64_t>(call.steps, 1, kChunkRows / block_rows)};
  }

  int64_t scratch_per_thread(const Schedule& plan) const {
    return plan.block_rows * (padded_units() + (1 + plan.chunk_steps) * gates());
  }

  // W x + bw for `steps` steps of `rows` rows, from `x` on.
  void project(const Call& call, const Schedule& plan, const float* x, int64_t steps, int64_t rows, float* to) const {
    const bool contiguous = rows == call.batch;
    if (contiguous) {
      const Product product{input.panels(), x, steps * rows, inputs, to, gates()};
      return plan.threads == 1 ? engine->multiply(product) : engine->variant->multiply(product);
    }
    // The rows are not evenly spaced, so make one product for each step, or for each row: whichever is taller.
    const int64_t x_step = call.batch * inputs, to_step = rows * gates();
    for (int64_t i = 0; i < std::min(steps, rows); ++i) {
      engine->variant->multiply(
          rows >= steps ? Product{input.panels(), x + i * x_step, rows, inputs, to + i * to_step, gates()}
                        : Product{input.panels(), x + i * inputs, steps, x_step, to + i * gates(), to_step});
    }
  }

  void run_block(const Call& call, const Schedule& plan, int64_t first, int64_t rows, float* scratch) const {
    float* state = scratch;
    float* step_gates = state + rows * padded_units();
    float* projected = step_gates + rows * gates();
    for (int64_t row = 0; row < rows; ++row) {
      float* padding = std::copy_n(call.state + (first + row) * units, units, state + row * padded_units());
      std::fill_n(padding, padded_units() - units, 0.0f);
    }
    for (int64_t step = 0; step < call.steps; step += plan.chunk_steps) {
      const int64_t steps = std::min(plan.chunk_steps, call.steps - step), position = step * call.batch + first;
      project(call, plan, call.x + position * inputs, steps, rows, projected);
      float* y = call.return_sequences ? call.y + position * units : nullptr;
      engine->variant->recur(
          {recurrent.panels(), steps, rows, projected, step_gates, state, y, call.batch * units, step % 2 == 1});
    }
    if (call.return_sequences) return;
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(state + row * padded_units(), units, call.y + (first + row) * units);
    }
  }

  void run(const Call& call) const {
    const Schedule cut = plan(call);
    float* scratch = engine->scratch.reserve(cut.threads * scratch_per_thread(cut));
    const auto run_share = [&](int64_t thread) {
      const int64_t end = call.batch * (thread + 1) / cut.threads;
      for (int64_t row = call.batch * thread / cut.threads; row < end; row += cut.block_rows) {
        run_block(call, cut, row, std::min(cut.block_rows, end - row), scratch + thread * scratch_per_thread(cut));
      }
    };
    if (cut.threads == 1) return run_share(0);
    engine->pool.run(cut.threads, run_share);
  }
};

Gru::Gru(Engine& engine, int64_t inputs, int64_t units, const float* input_weights, const float* input_bias,
         const float* recurrent_weights, const float* recurrent_bias)
    : impl_(std::make_unique<Impl>()) {
  impl_->engine = &engine.impl();
  impl_->inputs = inputs;
  impl_->units = units;
  const StridedWeights input{input_weights, 3 * units, inputs, inputs, 1, input_bias};
  const StridedWeights recurrent{recurrent_weights, 3 * units, units, units, 1, recurrent_bias};
  if (const Variant* variant = engine.impl().variant) {
    impl_->input = PackedWeights(input, variant->lanes, 3);
    impl_->recurrent = PackedWeights(recurrent, variant->lanes, 3);
  } else {
    impl_->reference_input = ReferenceMatrix(input);
    impl_->reference_recurrent = ReferenceMatrix(recurrent);
  }
}

Gru::~Gru() = default;

void Gru::run(const float* x, int64_t steps, int64_t batch, const float* state, bool return_sequences, float* y) {
  if (batch == 0 || impl_->units == 0) return;
  if (impl_->engine->variant) return impl_->run({x, steps, batch, state, return_sequences, y});
  reference_gru(impl_->reference_input, impl_->reference_recurrent, x, steps, batch, state, return_sequences, y);
}

}  // namespace circleopt::simd
