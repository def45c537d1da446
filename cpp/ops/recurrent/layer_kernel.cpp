#include "ops/recurrent/layer_kernel.h"

#include <atomic>
#include <cstring>
#include <thread>

#include "host/engine.h"
#include "ops/core/reservation.h"
#include "ops/recurrent/layer.h"
#include "ops/recurrent/layer_integer.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using namespace recurrent_operand;

co_simd_weights weights_of(const Call& call, const co_recurrent_cell& cell, size_t weights_index, size_t bias_index) {
  const Value& weights = call.in(weights_index);
  const void* bias = call.has(bias_index) ? call.in(bias_index).data : nullptr;
  if (weights.type == TensorType::INT8) {
    const std::vector<float>& scales = weights.quantization()->scale;
    return co_simd_split_gates(&cell, weights.shape[1], CO_WEIGHTS_INT8, weights.data, bias, scales.data(),
                               std::ssize(scales));
  }
  const co_weight_type type = weights.type == TensorType::FLOAT16 ? CO_WEIGHTS_FLOAT16 : CO_WEIGHTS_FLOAT32;
  return co_simd_split_gates(&cell, weights.shape[1], type, weights.data, bias, nullptr, 0);
}

// Carries Ctrl-C through the kernel, which no exception may cross. Only the caller's thread can ask for it.
struct Interruption {
  static bool poll(void* context) {
    auto& self = *static_cast<Interruption*>(context);
    if (self.happened || std::this_thread::get_id() != self.caller) return self.happened;
    try {
      poll_interrupt();
    } catch (...) {
      self.exception = std::current_exception();
      self.happened = true;
    }
    return self.happened;
  }

  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> happened = false;
  std::exception_ptr exception;
};

co_simd_state state_of(const Call& call, size_t input, size_t output) {
  if (output >= call.outputs.size()) return {};
  float* final = call.out(output).as<float>();
  if (!call.has(input)) return {nullptr, false, final};
  return {call.in(input).as<float>(), call.in(input).shape[0] == 1, final};
}

void update_variable(const Call& call, size_t input, size_t output) {
  if (!call.has(input)) return;
  const Value& state = call.in(input);
  if (!state.tensor->is_variable || state.is_constant || state.count() == 0) return;
  std::memcpy(state.data, call.out(output).data, state.byte_size());
}

}  // namespace

PackedRecurrentLayer::PackedRecurrentLayer(const Call& call, const LayerOperands& operands,
                                           const co_recurrent_cell& cell, bool asymmetric_quantize_inputs)
    : cell_(cell) {
  const int64_t features = call.in(operands.input_weights).shape[1];
  const int64_t units = call.in(operands.recurrent_weights).shape[1];
  cell_.inputs = static_cast<int32_t>(features);
  cell_.units = static_cast<int32_t>(units);
  const co_simd_layer_source source = {cell_, weights_of(call, cell_, operands.input_weights, operands.input_bias),
                                       weights_of(call, cell_, operands.recurrent_weights, operands.recurrent_bias),
                                       asymmetric_quantize_inputs};
  const co_simd_variant* variant = call.runtime->engine().kernels();
  const size_t bytes = co_simd_layer_bytes(variant, &source);
  check(bytes > 0, features, " features and ", units,
        " units are more than the kernels take: 2^24 of each, or 2^16 with INT8 weights");
  const auto memory = make_counted<simd::AlignedMemory>(*call.runtime, static_cast<int64_t>(bytes));
  packed_ = co_simd_pack_layer(variant, &source, memory->reserve(bytes));
  memory_ = memory;
}

void PackedRecurrentLayer::forget_if_changing(Call& call, const LayerOperands& operands) {
  for (size_t index :
       {operands.input_weights, operands.input_bias, operands.recurrent_weights, operands.recurrent_bias}) {
    if (call.has(index) && !call.in(index).is_constant) call.cache = nullptr;
  }
}

void PackedRecurrentLayer::run(const Call& call, co_simd_call arguments) const {
  Interruption interruption;
  arguments.is_cancelled = Interruption::poll;
  arguments.cancel_context = &interruption;
  call.runtime->engine().run(packed_, arguments);
  if (interruption.happened) std::rethrow_exception(interruption.exception);
}

void run_recurrent_layer(Call& call) {
  if (call.in(kInput).type != TensorType::FLOAT32) return run_integer_recurrent_layer(call);
  constexpr LayerOperands kOperands = {kInputWeights, kInputBias, kRecurrentWeights, kRecurrentBias};
  PackedRecurrentLayer::forget_if_changing(call, kOperands);
  const auto& layer = call.cached<PackedRecurrentLayer>([&] {
    const RecurrentLayer attributes = decode_recurrent_attributes(call.op.custom_options);
    return std::make_shared<PackedRecurrentLayer>(call, kOperands, attributes.cell,
                                                  attributes.asymmetric_quantize_inputs);
  });
  const Value& input = call.in(kInput);
  layer.run(call, {.steps = input.shape[layer.cell().time_major ? 0 : 1],
                   .batch = input.shape[layer.cell().time_major ? 1 : 0],
                   .input = input.as<float>(),
                   .mask = call.has(kMask) ? call.in(kMask).as<uint8_t>() : nullptr,
                   .sequence = call.out(kSequence).as<float>(),
                   .hidden = state_of(call, kInitialState, kFinalState),
                   .cell = state_of(call, kInitialCell, kFinalCell)});
  update_variable(call, kInitialState, kFinalState);
  update_variable(call, kInitialCell, kFinalCell);
}

}  // namespace circleopt
