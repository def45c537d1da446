// The RAM that a microcontroller's runtime needs for a model. A Target record names its estimate.
#pragma once

#include "ir/model.h"

namespace circleopt {

// The smallest arena with which TFLite Micro's AllocateTensors succeeds. With 8-byte pointers that is for the reference
// kernels of the `tflite-micro` package. With 4-byte pointers it is for a Cortex-M, with room for CMSIS-NN's buffers.
int64_t tflite_micro_arena(const Model& model, int pointer_bytes);

// The bytes of the tensors that are alive at once, as a planner would pack them. It is a lower bound for a runtime that
// takes its tensors from a heap, as onert-micro does.
int64_t live_tensor_bytes(const Model& model, int pointer_bytes);

}  // namespace circleopt
