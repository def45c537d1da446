// The two functions that LiteRT looks for in an external delegate, and the callbacks that follow from them.
// No exception may cross into LiteRT.
#include <stdexcept>

#include "delegate/kernel.h"

namespace circleopt::delegate {
namespace {

using litert::Context;
using litert::Status;

// It does not change once it is made, so any number of interpreters may share it, on any threads.
struct Plugin {
  litert::Delegate delegate;
  std::string variant;
};

// What the kernel's `init` is to take. LiteRT calls that from within replace_nodes_with_delegate_kernels, and has no
// argument for it.
struct Replacement {
  const LayerNode& layer;
  const std::shared_ptr<SharedEngine>& engine;
};
thread_local const Replacement* current_replacement = nullptr;

template <class Work>
Status guarded(Context* context, Work work) {
  try {
    work();
    return litert::kOk;
  } catch (const std::exception& error) {
    context->report_error(context, "circleopt's delegate: %s", error.what());
    return litert::kError;
  }
}

void* init_kernel(Context* context, const char* buffer, size_t) {
  const auto& params = *reinterpret_cast<const litert::DelegateParams*>(buffer);
  Kernel* kernel = nullptr;
  guarded(context, [&] {
    kernel = new Kernel(current_replacement->layer, params.outputs->elements(), current_replacement->engine);
  });
  return kernel;
}

void free_kernel(Context*, void* kernel) { delete static_cast<Kernel*>(kernel); }

template <void (Kernel::*Method)(Context&)>
Status call_kernel(Context* context, litert::Node* node) {
  if (!node->user_data) return litert::kError;
  return guarded(context, [&] { (static_cast<Kernel*>(node->user_data)->*Method)(*context); });
}

constexpr litert::Registration kRegistration = {
    .init = init_kernel,
    .free = free_kernel,
    .prepare = call_kernel<&Kernel::prepare>,
    .invoke = call_kernel<&Kernel::invoke>,
    .custom_name = "circleopt.recurrent",
    .version = 1,
};

// Each layer becomes a node of its own. LiteRT then keeps the tensors between two layers in its arena.
Status replace_layers(Context* context, litert::Delegate* delegate) {
  return guarded(context, [&] {
    const auto engine = std::make_shared<SharedEngine>(static_cast<const Plugin*>(delegate->data)->variant);
    const LayerFinder finder(*context);
    for (int index : finder.nodes()) {
      const std::optional<LayerNode> layer = finder.layer_at(index);
      if (!layer) continue;
      const int one_node[] = {1, index};
      const Replacement replacement = {*layer, engine};
      current_replacement = &replacement;
      const Status status = context->replace_nodes_with_delegate_kernels(
          context, kRegistration, reinterpret_cast<const litert::IntArray*>(one_node), delegate);
      current_replacement = nullptr;
      if (status != litert::kOk) throw std::runtime_error("LiteRT refused to replace a layer");
    }
  });
}

std::string chosen_variant(const char* const* keys, const char* const* values, size_t count) {
  std::string variant;
  for (size_t i = 0; i < count; ++i) {
    const std::string key = keys[i];
    if (key != "variant") throw std::invalid_argument("no option '" + key + "'; the only one is 'variant'");
    variant = values[i];
  }
  return simd::Engine(variant).variant();
}

}  // namespace
}  // namespace circleopt::delegate

using namespace circleopt;

extern "C" [[gnu::visibility("default")]] litert::Delegate* tflite_plugin_create_delegate(
    const char* const* keys, const char* const* values, size_t count, void (*report_error)(const char*)) {
  try {
    auto* plugin = new delegate::Plugin{.variant = delegate::chosen_variant(keys, values, count)};
    plugin->delegate = {.data = plugin, .prepare = delegate::replace_layers, .flags = litert::kAllowDynamicTensors};
    return &plugin->delegate;
  } catch (const std::exception& error) {
    if (report_error) report_error(error.what());
    return nullptr;
  }
}

extern "C" [[gnu::visibility("default")]] void tflite_plugin_destroy_delegate(litert::Delegate* plugin) {
  if (plugin) delete static_cast<delegate::Plugin*>(plugin->data);
}
