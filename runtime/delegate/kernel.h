// The node that stands for one layer in LiteRT's execution plan.
#pragma once

#include "delegate/layer_node.h"
#include "host/engine.h"

namespace circleopt::delegate {

// The nodes of one subgraph run one after another, so they share threads and scratch memory.
class SharedEngine {
 public:
  explicit SharedEngine(std::string variant) : variant_(std::move(variant)) {}
  // An interpreter's number of threads may change between calls.
  simd::Engine& for_context(const litert::Context& context);

 private:
  std::string variant_;
  std::optional<simd::Engine> engine_;
};

// Its methods throw a std::exception that says what is wrong.
class Kernel {
 public:
  // LiteRT gives memory only to `used_outputs`.
  Kernel(const LayerNode& node, std::span<const int> used_outputs, std::shared_ptr<SharedEngine> engine);

  void prepare(litert::Context& context);
  void invoke(litert::Context& context);

 private:
  struct Sizes {
    int64_t outer, inner;  // The input's first two dimensions.
    int64_t steps, batch;
  };

  Sizes checked_sizes(const litert::Context& context) const;
  co_simd_state state(const litert::Context& context, int initial, int final, int64_t batch) const;
  void pack(const litert::Context& context);

  LayerNode node_;
  std::shared_ptr<SharedEngine> engine_;
  std::optional<simd::Layer> layer_;
};

}  // namespace circleopt::delegate
