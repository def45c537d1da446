// The matmul with float weights, and the loop over a layer's steps.
//
// The variant's file supplies kFloatSums (see product.h). If it sets CIRCLEOPT_CONVERTS_FLOAT16, it also supplies
// load_float16(address).
#pragma once

#include "simd/product.h"
#include "simd/small_layers.h"
#include "simd/triangles.h"

namespace circleopt::simd {
namespace {

struct Float32Format {
  using Sum = Floats;
  using Factor = Floats;
  using Weights = Floats;
  static constexpr int kSums = kFloatSums;
  static constexpr int kHeaderVectors = 1;
  static constexpr int kWeightBytes = kVectorBytes;

  CIRCLEOPT_INLINE static int64_t iterations(int64_t depth) { return depth; }
  CIRCLEOPT_INLINE static Floats start(const char* header) { return load(header); }
  CIRCLEOPT_INLINE static Floats weights(const char* address) { return load(address); }
  CIRCLEOPT_INLINE static Floats factor(const char* row, int64_t k) { return splat(load_as<float>(row + 4 * k)); }
  CIRCLEOPT_INLINE static Floats add_product(Floats sum, Floats x, Floats w) { return sum + x * w; }
  CIRCLEOPT_INLINE static Floats finish(Floats sum, const char*, int, const char*) { return sum; }
};

#if CIRCLEOPT_CONVERTS_FLOAT16
struct Float16Format : Float32Format {
  static constexpr int kWeightBytes = kVectorBytes / 2;
  CIRCLEOPT_INLINE static Floats weights(const char* address) { return load_float16(address); }
};
#endif

void multiply_floats(const Product& p) {
#if CIRCLEOPT_CONVERTS_FLOAT16
  if (p.panels.type == CO_WEIGHTS_FLOAT16) {
    if (p.panels.vectors == 4) return Multiplier<Float16Format, 4>::multiply(p);
    return Multiplier<Float16Format, 3>::multiply(p);
  }
#endif
  if (p.panels.vectors == 4) return Multiplier<Float32Format, 4>::multiply(p);
  Multiplier<Float32Format, 3, true>::multiply(p);
}

// to = states * panels, for all the rows.
CIRCLEOPT_INLINE void multiply_states(const Recurrence& job, const Panels& panels, const float* states, float* to) {
  const co_simd_layer& layer = *job.layer;
  if (panels.type != CO_WEIGHTS_INT8) {
    const auto* rows = reinterpret_cast<const char*>(states);
    return multiply_floats({panels, rows, layer.padded_units * 4, job.rows, to, panels.outputs, job.backwards});
  }
  const Int8Kernels& int8 = *layer.variant->int8;
  for (int64_t row = 0; row < job.rows; ++row) {
    int8.quantize(states + row * layer.padded_units, panels.depth, layer.asymmetric_quantize_inputs,
                  job.quantized + row * job.quantized_stride);
  }
  int8.multiply({panels, job.quantized, job.quantized_stride, job.rows, to, panels.outputs, job.backwards});
}

CIRCLEOPT_INLINE Update row_update(const Recurrence& job, const float* a, int64_t row, float* result) {
  const co_simd_layer& layer = *job.layer;
  const int64_t state = row * layer.padded_units;
  return {layer.padded_units / kLanes,
          a + row * layer.input.outputs,
          job.gates + row * layer.recurrent.outputs,
          job.hidden + state,
          result + state,
          job.cell + state};
}

CIRCLEOPT_INLINE void step_plainly(const Recurrence& job, UpdateFunction update, int64_t step, const float* a) {
  multiply_states(job, job.layer->recurrent, job.hidden, job.gates);
  for (int64_t row = 0; row < job.rows; ++row) {
    if (!is_masked(job, step, row)) update(job.layer->cell, row_update(job, a, row, job.hidden));
  }
}

void step_with_reset_before(const Recurrence& job, int64_t step, const float* a) {
  const co_simd_layer& layer = *job.layer;
  // Backwards, the two matrices cannot swap their order, but each is still read from its end.
  multiply_states(job, layer.recurrent, job.hidden, job.gates);
  for (int64_t row = 0; row < job.rows; ++row) reset_hidden(layer.cell, row_update(job, a, row, job.next_hidden));
  multiply_states(job, layer.candidate, job.next_hidden, job.candidates);
  for (int64_t row = 0; row < job.rows; ++row) {
    if (is_masked(job, step, row)) continue;
    update_reset_gru(layer.cell, row_update(job, a, row, job.hidden), job.candidates + row * layer.candidate.outputs);
  }
}

// Any layer, and any number of rows.
void recur_by_products(Recurrence& job) {
  const co_simd_layer& layer = *job.layer;
  const UpdateFunction update = update_function(layer.cell);
  for_each_step(job, [&](int64_t step, const float* a) {
    if (layer.candidate.data) {
      step_with_reset_before(job, step, a);
    } else {
      step_plainly(job, update, step, a);
    }
  });
}

void recur(Recurrence& job) {
  if (job.method == Method::kProducts) return recur_by_products(job);
  const bool is_lstm = job.layer->cell.kind == CO_CELL_LSTM;
  if (job.method == Method::kRegisters) return is_lstm ? recur_in_registers<4>(job) : recur_in_registers<3>(job);
  return is_lstm ? recur_by_triangles<4>(job) : recur_by_triangles<3>(job);
}

constexpr FloatKernels kFloatKernels = {kLanes,          kFloatSums / 3, kRowSums, CIRCLEOPT_CONVERTS_FLOAT16,
                                        multiply_floats, recur};

}  // namespace
}  // namespace circleopt::simd
