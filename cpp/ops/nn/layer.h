// What FULLY_CONNECTED, BATCH_MATMUL and the convolutions share: sums of products, then a bias and an activation.
// An operator says once which elements meet, and runs with either arithmetic.
#pragma once

#include <variant>

#include "ops/nn/weights.h"

namespace circleopt {

struct LayerSpec {
  size_t input = 0, weights = 1, bias = 2;  // places among the operands
  WeightLayout layout;
  size_t channel_axis = 0;  // of the weights; it matches the last axis of the output
  Activation activation = Activation::NONE;
  bool rounds_once = false;  // LiteRT's reference FULLY_CONNECTED does; its other layers round a rescaled sum twice
  Rounding rounding = Rounding::kNone;
  int64_t rounded_together = 0;  // elements of a hybrid operator's input that share a scale
};

// Float activations, with float, FLOAT16 or quantized weights.
class FloatLayer {
 public:
  using Element = float;
  using Sum = float;

  FloatLayer(const Call& call, const LayerSpec& spec);

  const float* input(const Call& call) const { return real_input(call, call.in(spec_.input)); }
  const float* rounded(const Call& call, const float* input) const;
  const float* flat_weights(const Call& call) const { return FloatWeights::elements(call, call.in(spec_.weights)); }
  void depthwise(const simd::DepthwiseRun& run, const float* image, const float* filter, float* sums) const;
  void prepare_weights(const Call& call) { prepare(weights_, call, call.in(spec_.weights), spec_.layout); }
  void multiply(int64_t matrix, const float* x, int64_t rows, int64_t x_stride, float* y, int64_t y_stride) {
    weights_->multiply(matrix, x, rows, x_stride, y, y_stride);
  }
  float* sums(const Call& call) const { return real_output(call, call.out()); }  // one for each element of the output
  void finish(const Call& call, float* sums) const;

 private:
  LayerSpec spec_;
  Range<float> range_;
  std::shared_ptr<FloatWeights> weights_;
};

// Quantized activations and weights. Elements are taken less their zero points, so that padding is 0.
// With int32_t sums it runs on the vectorized kernels. With int64_t sums it is their plain twin, and takes any layer.
template <class SumType>
class IntegerLayer {
 public:
  using Element = int16_t;
  using Sum = SumType;

  IntegerLayer(const Call& call, const LayerSpec& spec);

  const int16_t* input(const Call& call) const { return IntegerWeights::elements(call, call.in(spec_.input)); }
  const int16_t* rounded(const Call&, const int16_t* input) const { return input; }
  const int16_t* flat_weights(const Call& call);
  void depthwise(const simd::DepthwiseRun& run, const int16_t* image, const int16_t* filter, Sum* sums) const;
  void prepare_weights(const Call& call) { prepare(weights_, call, call.in(spec_.weights), spec_.layout); }
  void multiply(int64_t matrix, const int16_t* x, int64_t rows, int64_t x_stride, Sum* y, int64_t y_stride) const;
  Sum* sums(const Call& call) const { return call.scratch<Sum>(call.out().count()); }
  void finish(const Call& call, Sum* sums);

 private:
  void read_bias(const Call& call);
  int32_t rescale(int64_t sum, int64_t channel) const;

  LayerSpec spec_;
  const simd::IntegerKernels* kernels_;
  bool narrow_, wide_sums_;
  bool is_plain_ = false;  // as in simd::Requantization
  int32_t zero_point_ = 0;
  Range<int32_t> range_;
  // For each channel, and then as simd::Requantization has them. The multipliers lead from a sum to the output's scale.
  std::vector<int64_t> bias_;
  std::vector<int32_t> narrow_bias_, mantissas_, shifts_;
  std::shared_ptr<IntegerWeights> weights_;
  std::vector<int16_t> flat_weights_;
};

using AnyLayer = std::variant<FloatLayer, IntegerLayer<int32_t>, IntegerLayer<int64_t>>;
AnyLayer choose_layer(const Call& call, const LayerSpec& spec);

// The kernel of an operator. A Geometry is made from the call, once for its shapes. It has a `spec`, and a template
// accumulate(call, layer, sums), which fills the sums.
template <class Geometry>
void run_layer(Call& call) {
  struct Prepared {
    explicit Prepared(const Call& call) : geometry(call), layer(choose_layer(call, geometry.spec)) {}
    Geometry geometry;
    AnyLayer layer;
  };
  if (call.out().count() == 0) return;
  auto& prepared = call.cached<Prepared>([&] { return std::make_shared<Prepared>(call); });
  const auto run = [&](auto& layer) {
    auto* sums = layer.sums(call);
    prepared.geometry.accumulate(call, layer, sums);
    layer.finish(call, sums);
  };
  std::visit(run, prepared.layer);
}

}  // namespace circleopt
