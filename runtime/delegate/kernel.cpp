#include "delegate/kernel.h"

#include <algorithm>
#include <stdexcept>

namespace circleopt::delegate {
namespace {

using litert::kAbsent;
using litert::Tensor;

void check(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

void resize(litert::Context& context, int index, std::initializer_list<int64_t> shape) {
  if (index == kAbsent) return;
  auto* dims = static_cast<int*>(std::malloc((1 + shape.size()) * sizeof(int)));
  if (!dims) throw std::bad_alloc();
  dims[0] = static_cast<int>(shape.size());
  std::ranges::copy(shape, dims + 1);
  const auto status =
      context.resize_tensor(&context, &context.tensors[index], reinterpret_cast<litert::IntArray*>(dims));
  check(status == litert::kOk, "an output cannot be resized");
}

template <class T>
T* data_of(const litert::Context& context, int index) {
  if (index == kAbsent) return nullptr;
  const Tensor& tensor = context.tensors[index];
  check(tensor.data || tensor.bytes == 0, "a tensor has no memory");
  return static_cast<T*>(tensor.data);
}

float* output_of(const litert::Context& context, int index, std::initializer_list<int64_t> shape) {
  if (index == kAbsent) return nullptr;
  const Tensor& tensor = context.tensors[index];
  check(has_form(tensor, litert::kFloat32, shape) && tensor.allocation_type != litert::kStoredInFile,
        "an output does not have the shape that it was prepared with");
  return data_of<float>(context, index);
}

}  // namespace

simd::Engine& SharedEngine::for_context(const litert::Context& context) {
  const int threads = std::max(context.recommended_threads, 1);
  if (!engine_ || engine_->threads()->count != threads) engine_.emplace(variant_, threads);
  return *engine_;
}

Kernel::Kernel(const LayerNode& node, std::span<const int> used_outputs, std::shared_ptr<SharedEngine> engine)
    : node_(node), engine_(std::move(engine)) {
  for (int* output : {&node_.sequence, &node_.final_hidden, &node_.final_cell}) {
    if (std::ranges::count(used_outputs, *output) == 0) *output = kAbsent;
  }
}

Kernel::Sizes Kernel::checked_sizes(const litert::Context& context) const {
  const co_recurrent_cell& cell = node_.cell;
  const Tensor& input = context.tensors[node_.input];
  check(input.dims && input.dims->size == 3, "the input does not have three dimensions");
  const int64_t outer = input.dims->elements()[0], inner = input.dims->elements()[1];
  check(has_form(input, litert::kFloat32, {outer, inner, cell.inputs}),
        "the input's last dimension is not the number of features that the weights take");
  check(node_.mask == kAbsent || has_form(context.tensors[node_.mask], litert::kBool, {outer, inner}),
        "the mask does not have the input's batch and length");
  const Sizes sizes = {outer, inner, cell.time_major ? outer : inner, cell.time_major ? inner : outer};
  for (int index : {node_.initial_hidden, node_.initial_cell}) {
    if (index == kAbsent) continue;
    const Tensor& state = context.tensors[index];
    const bool is_broadcast = !node_.is_tflite_lstm && has_form(state, litert::kFloat32, {1, cell.units});
    check(is_broadcast || has_form(state, litert::kFloat32, {sizes.batch, cell.units}),
          "an initial state does not have the input's batch and the layer's units");
  }
  return sizes;
}

void Kernel::pack(const litert::Context& context) {
  for (int index : node_.parameters()) data_of<void>(context, index);
  const std::optional<co_simd_layer_source> source = source_of(context, node_);
  check(source.has_value(), "the weights do not have the shape that the file declares");
  layer_.emplace(engine_->for_context(context).kernels(), *source);
}

void Kernel::prepare(litert::Context& context) {
  const Sizes sizes = checked_sizes(context);
  resize(context, node_.sequence, {sizes.outer, sizes.inner, node_.cell.units});
  resize(context, node_.final_hidden, {sizes.batch, node_.cell.units});
  resize(context, node_.final_cell, {sizes.batch, node_.cell.units});
  // Weights that a DEQUANTIZE computes are there only when the layer first runs.
  const auto is_stored = [&](int index) { return context.tensors[index].allocation_type == litert::kStoredInFile; };
  if (!layer_ && std::ranges::all_of(node_.parameters(), is_stored)) pack(context);
}

co_simd_state Kernel::state(const litert::Context& context, int initial, int final, int64_t batch) const {
  return {
      .initial = data_of<float>(context, initial),
      .broadcast = initial != kAbsent && context.tensors[initial].dims->elements()[0] != batch,
      .final = output_of(context, node_.is_tflite_lstm ? initial : final, {batch, node_.cell.units}),
  };
}

void Kernel::invoke(litert::Context& context) {
  if (!layer_) pack(context);
  const Sizes sizes = checked_sizes(context);
  const co_simd_call call = {
      .steps = sizes.steps,
      .batch = sizes.batch,
      .input = data_of<float>(context, node_.input),
      .mask = data_of<uint8_t>(context, node_.mask),
      .sequence = output_of(context, node_.sequence, {sizes.outer, sizes.inner, node_.cell.units}),
      .hidden = state(context, node_.initial_hidden, node_.final_hidden, sizes.batch),
      .cell = state(context, node_.initial_cell, node_.final_cell, sizes.batch),
  };
  engine_->for_context(context).run(layer_->packed(), call);
}

}  // namespace circleopt::delegate
