// Runs the steps of portable/recurrent_int.h, as generated C does, over a batch of sequences.
#include "ops/recurrent/layer_integer.h"

#include "ops/core/fixed_point.h"
#include "ops/core/integer_kernels.h"
#include "ops/core/reservation.h"
#include "ops/packing/packing.h"
#include "ops/recurrent/layer.h"
#include "portable/recurrent_int.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using namespace recurrent_operand;

struct Prepared {
  explicit Prepared(const Op& op) : layer(RecurrentLayer::of(op)), packed(pack_recurrent(layer)) {}
  RecurrentLayer layer;
  PackedLayer packed;
};

// The steps update the final state in place, so it starts as the initial one.
int16_t* start_state(const Call& call, size_t input, size_t output) {
  const Value& state = call.out(output);
  int16_t* elements = state.as<int16_t>();
  if (!call.has(input)) {
    std::fill_n(elements, state.count(), 0);
    return elements;
  }
  const Value& initial = call.in(input);
  check(affine_of(initial) == affine_of(state), "its initial and final states must have the same scale");
  for (int64_t i = 0; i < state.count(); i += initial.count())
    std::copy_n(initial.as<int16_t>(), initial.count(), elements + i);
  return elements;
}

void keep_state(const Call& call, size_t input, size_t output) {
  if (call.has(input) && call.in(input).tensor->is_variable && !call.in(input).is_constant)
    std::copy_n(call.out(output).as<int16_t>(), call.in(input).count(), call.in(input).as<int16_t>());
}

template <class Element>
void run_steps(const Call& call, const Prepared& prepared, int16_t* states, int16_t* cells) {
  const co_recurrent_cell& cell = prepared.layer.cell;
  const auto* descriptor = std::any_cast<co_recurrent_int_layer>(&prepared.packed.descriptor);
  const simd::IntegerKernels* tuned = integer_kernels(call);
  const simd::IntegerKernels& kernels = tuned ? *tuned : simd::kBaselineInteger;
  const simd::Stored output_type = *stored_type(call.out(kSequence).type);
  const Value& input = call.in(kInput);
  const int64_t steps = input.shape[prepared.layer.time_axis()], batch = input.shape[prepared.layer.batch_axis()];
  const int64_t units = cell.units, frame_bytes = int64_t{cell.inputs} * descriptor->input_bytes;
  const Element zero = saturate<Element>(descriptor->output_zero_point);
  char* scratch = call.scratch<char>(prepared.packed.scratch_bytes);
  std::fill_n(scratch, prepared.packed.scratch_bytes, 0);
  for (int64_t row = 0; row < batch; ++row) {
    int16_t* state = states + row * units;
    bool has_output = false;
    for (int64_t i = 0; i < steps; ++i) {
      poll_interrupt();
      const int64_t t = cell.backward ? steps - 1 - i : i;
      const int64_t at = cell.time_major ? t * batch + row : row * steps + t;
      const bool is_live = !call.has(kMask) || call.in(kMask).as<uint8_t>()[at];
      if (is_live)
        kernels.recurrent_step(cell.kind, descriptor, input.as<char>() + at * frame_bytes, state, cells + row * units,
                               scratch);
      has_output = is_live || (has_output && cell.mask == CO_MASK_REPEAT);
      Element* output = call.out(kSequence).as<Element>() + at * units;
      if (has_output) {
        kernels.recurrent_output(descriptor, state, output_type, output);
      } else {
        std::fill_n(output, units, zero);
      }
    }
  }
}

}  // namespace

void run_integer_recurrent_layer(Call& call) {
  const Prepared& prepared = call.cached<Prepared>([&] {
    const int64_t bytes = call.in(kInputWeights).count() + call.in(kRecurrentWeights).count();
    return make_counted<Prepared>(*call.runtime, bytes, call.op);
  });
  const bool is_lstm = prepared.layer.cell.kind == CO_CELL_LSTM;
  int16_t* states = start_state(call, kInitialState, kFinalState);
  int16_t* cells = is_lstm ? start_state(call, kInitialCell, kFinalCell) : states;
  if (call.out(kSequence).type == TensorType::INT8) {
    run_steps<int8_t>(call, prepared, states, cells);
  } else {
    run_steps<int16_t>(call, prepared, states, cells);
  }
  keep_state(call, kInitialState, kFinalState);
  if (is_lstm) keep_state(call, kInitialCell, kFinalCell);
}

}  // namespace circleopt
