// Runs a recurrent layer. Each thread takes blocks of the batch's rows through all the steps, a chunk of steps at a
// time: it projects the chunk's inputs in one product, and then lets the variant recur.
#include <unistd.h>

#include <cstring>

#include "simd/internal.h"

namespace circleopt::simd {
namespace {

constexpr int64_t kSmallestFirstLevelCacheBytes = 32 * 1024;

int64_t first_level_cache_bytes() {
#ifdef _SC_LEVEL1_DCACHE_SIZE
  static const int64_t bytes = std::max<int64_t>(sysconf(_SC_LEVEL1_DCACHE_SIZE), kSmallestFirstLevelCacheBytes);
  return bytes;
#else
  return kSmallestFirstLevelCacheBytes;
#endif
}

struct Schedule {
  int64_t threads;
  int64_t block_rows;
  int64_t chunk_steps;
};

int64_t weights_per_row(const co_simd_layer& layer) {
  return layer.input.outputs * (int64_t{layer.cell.inputs} + layer.cell.units);
}

int64_t bytes_of(const co_simd_layer& layer, const Panels& panels) {
  return panels.outputs / (panels.vectors * layer.variant->floats->lanes) * panels.panel_bytes;
}

Schedule schedule(const co_simd_layer& layer, int64_t steps, int64_t batch, const co_simd_threads* threads) {
  const int64_t parts = parts_for(threads, batch, 1.0 * steps * batch * weights_per_row(layer));
  const int64_t block_rows = std::clamp<int64_t>(divide_up(batch, parts), 1, 4 * layer.variant->floats->tile_rows);
  // A chunk is small enough to stay in the cache, yet has enough rows to pay for a pass over the input weights.
  constexpr int64_t kChunkRows = 128;
  return {parts, block_rows, std::clamp<int64_t>(steps, 1, std::max<int64_t>(1, kChunkRows / block_rows))};
}

Method fastest_method(const co_simd_layer& layer, int64_t steps, int64_t rows) {
  const bool has_panel_per_block = layer.cell.kind != CO_CELL_SIMPLE && !layer.candidate.data;
  if (!has_panel_per_block || rows > 1 || layer.recurrent.type != CO_WEIGHTS_FLOAT32) return Method::kProducts;
  // Weights a little larger than the cache still mostly hit it, since the steps read them back and forth.
  if (steps >= 4 && bytes_of(layer, layer.recurrent) > first_level_cache_bytes() * 5 / 4) return Method::kTriangles;
  const FloatKernels& kernels = *layer.variant->floats;
  return layer.recurrent.outputs <= kernels.row_sums * kernels.lanes ? Method::kRegisters : Method::kProducts;
}

// A projection of one row at a time reads all the input weights for each, which only the first-level cache can afford.
bool fits_first_level_cache(const co_simd_layer& layer) {
  const int64_t bytes = bytes_of(layer, layer.input) + bytes_of(layer, layer.recurrent);
  return layer.input.type == CO_WEIGHTS_FLOAT32 && bytes < kSmallestFirstLevelCacheBytes;
}

// One thread's share of the work, and of the scratch memory.
class Worker {
 public:
  Worker(const co_simd_layer& layer, const Schedule& plan, Carver& memory) : layer_(layer), plan_(plan) {
    const int64_t rows = plan.block_rows, chunk_rows = rows * plan.chunk_steps;
    job_.layer = &layer;
    job_.hidden = memory.take<float>(rows * layer.padded_units);
    job_.next_hidden = memory.take<float>(rows * layer.padded_units);
    job_.cell = memory.take<float>(rows * layer.padded_units);
    job_.gates = memory.take<float>(rows * layer.recurrent.outputs);
    job_.candidates = memory.take<float>(rows * layer.candidate.outputs);
    job_.spare_gates = memory.take<float>(layer.recurrent.outputs);
    job_.quantized_stride = row_bytes(layer.recurrent);
    job_.quantized = memory.take<char>(rows * job_.quantized_stride);
    projected_ = memory.take<float>(chunk_rows * layer.input.outputs);
    staged_ = memory.take<char>(chunk_rows * row_bytes(layer.input));
    job_.projected = projected_;
  }

  // False if the run was cancelled.
  bool run_block(const co_simd_call& call, int64_t first_row, int64_t rows, const co_simd_threads* threads) {
    const co_recurrent_cell& cell = layer_.cell;
    const int64_t forward_stride = cell.time_major ? call.batch : 1;
    job_.rows = rows;
    job_.row_stride = cell.time_major ? 1 : call.steps;
    job_.step_stride = cell.backward ? -forward_stride : forward_stride;
    job_.method = fastest_method(layer_, call.steps, rows);
    job_.backwards = false;
    load_state(call.hidden, first_row, job_.hidden);
    if (cell.kind == CO_CELL_LSTM) load_state(call.cell, first_row, job_.cell);

    const int64_t origin = first_row * job_.row_stride + (cell.backward ? (call.steps - 1) * forward_stride : 0);
    const bool steps_project = job_.method == Method::kRegisters && fits_first_level_cache(layer_);
    for (int64_t step = 0; step < call.steps; step += plan_.chunk_steps) {
      job_.input = steps_project ? call.input + origin * cell.inputs : nullptr;
      job_.mask = cell.mask == CO_MASK_NONE ? nullptr : call.mask + origin;
      job_.sequence = call.sequence ? call.sequence + origin * cell.units : nullptr;
      job_.first_step = step;
      job_.steps = std::min(plan_.chunk_steps, call.steps - step);
      if (is_cancelled(call)) return false;
      if (!steps_project) project(call.input + (origin + step * job_.step_stride) * cell.inputs, threads);
      layer_.variant->floats->recur(job_);
    }

    store_state(job_.hidden, first_row, call.hidden);
    if (cell.kind == CO_CELL_LSTM) store_state(job_.cell, first_row, call.cell);
    return true;
  }

 private:
  // Of a row of a matrix's input.
  static int64_t row_bytes(const Panels& panels) {
    if (panels.type != CO_WEIGHTS_INT8) return panels.depth * sizeof(float);
    return sizeof(QuantizedRow) + round_up(panels.depth, 16);
  }

  bool is_cancelled(const co_simd_call& call) {
    constexpr int64_t kMultiplyAddsBetweenPolls = 1 << 26;
    unpolled_ += job_.steps * job_.rows * weights_per_row(layer_);
    if (!call.is_cancelled || unpolled_ < kMultiplyAddsBetweenPolls) return false;
    unpolled_ = 0;
    return call.is_cancelled(call.cancel_context);
  }

  // W x + bw for the chunk whose first row and step is at `x`.
  void project(const float* x, const co_simd_threads* threads) const {
    const Panels& panels = layer_.input;
    const int64_t step_stride = job_.step_stride * panels.depth, row_stride = job_.row_stride * panels.depth;
    const bool is_int8 = panels.type == CO_WEIGHTS_INT8;
    Product product = {panels, staged_, row_bytes(panels), job_.steps * job_.rows, projected_, panels.outputs};
    const bool is_evenly_spaced = job_.rows == 1 || job_.steps == 1 || step_stride == job_.rows * row_stride;
    if (is_evenly_spaced && !is_int8) {
      product.x = reinterpret_cast<const char*>(x);
      product.x_stride_bytes = (job_.rows == 1 ? step_stride : row_stride) * 4;
      return multiply(*layer_.variant, product, threads);
    }
    char* to = staged_;
    for (int64_t step = 0; step < job_.steps; ++step) {
      for (int64_t row = 0; row < job_.rows; ++row) {
        const float* from = x + step * step_stride + row * row_stride;
        if (is_int8) {
          layer_.variant->int8->quantize(from, panels.depth, layer_.asymmetric_quantize_inputs, to);
        } else {
          std::memcpy(to, from, product.x_stride_bytes);
        }
        to += product.x_stride_bytes;
      }
    }
    multiply(*layer_.variant, product, threads);
  }

  void load_state(const co_simd_state& state, int64_t first_row, float* to) const {
    const int64_t units = layer_.cell.units;
    std::fill_n(to, job_.rows * layer_.padded_units, 0.0f);
    for (int64_t row = 0; state.initial && row < job_.rows; ++row) {
      const float* from = state.initial + (state.broadcast ? 0 : (first_row + row) * units);
      std::memcpy(to + row * layer_.padded_units, from, units * sizeof(float));
    }
  }

  void store_state(const float* from, int64_t first_row, const co_simd_state& state) const {
    const int64_t units = layer_.cell.units;
    for (int64_t row = 0; state.final && row < job_.rows; ++row) {
      std::copy_n(from + row * layer_.padded_units, units, state.final + (first_row + row) * units);
    }
  }

  const co_simd_layer& layer_;
  const Schedule plan_;
  Recurrence job_{};
  float* projected_;
  char* staged_;  // The chunk's inputs, where they must be quantized or gathered.
  int64_t unpolled_ = 0;
};

int64_t scratch_per_thread(const co_simd_layer& layer, const Schedule& plan) {
  Carver sizes(nullptr);
  const Worker worker(layer, plan, sizes);
  return sizes.bytes();
}

}  // namespace
}  // namespace circleopt::simd

using namespace circleopt::simd;

size_t co_simd_scratch_bytes(const co_simd_layer* layer, int64_t steps, int64_t batch, const co_simd_threads* threads) {
  if (!layer->variant->floats) return reference_scratch_bytes(*layer);
  const Schedule plan = schedule(*layer, steps, batch, threads);
  return plan.threads * scratch_per_thread(*layer, plan);
}

void co_simd_run(const co_simd_layer* layer, const co_simd_call* call, void* scratch, const co_simd_threads* threads) {
  if (!layer->variant->floats) return reference_run(*layer, *call, scratch);
  const Schedule plan = schedule(*layer, call->steps, call->batch, threads);
  run_parts(threads, plan.threads, [&](int64_t thread) {
    Carver memory(static_cast<char*>(scratch) + (thread == 0 ? 0 : thread * scratch_per_thread(*layer, plan)));
    Worker worker(*layer, plan, memory);
    // If the batch is not cut, the threads are free to share the projection.
    const co_simd_threads* idle = plan.threads == 1 ? threads : nullptr;
    const int64_t end = call->batch * (thread + 1) / plan.threads;
    for (int64_t row = call->batch * thread / plan.threads; row < end; row += plan.block_rows) {
      if (!worker.run_block(*call, row, std::min(plan.block_rows, end - row), idle)) return;
    }
  });
}
