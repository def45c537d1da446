#include "ops/nn/weights.h"

#include "host/engine.h"
#include "ops/core/reservation.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using Format = FullyConnectedOptionsWeightsFormat;

constexpr int64_t kProductsBetweenPolls = int64_t{1} << 28;

// Old converters stored signed weights in UINT8 tensors, and LiteRT still reads them so beside float activations.
bool is_signed_in_disguise(const Value& weights) {
  if (weights.type != TensorType::UINT8 || !weights.quantization()) return false;
  const std::vector<int64_t>& points = weights.quantization()->zero_point;
  return std::all_of(points.begin(), points.end(), [](int64_t point) { return point == 0; });
}

// Where element (n, k) of a matrix is stored.
int64_t place(const WeightLayout& layout, int64_t n, int64_t k) {
  if (layout.format == Format::SHUFFLED16x1FLOAT32) return (n / 16 * layout.depth + k) * 16 + n % 16;
  if (layout.format == Format::SHUFFLED4x16INT8) return n / 4 * 4 * layout.depth + k / 16 * 64 + n % 4 * 16 + k % 16;
  return layout.transposed ? k * layout.outputs + n : n * layout.depth + k;
}

template <class T>
void gather_rows(const WeightLayout& layout, const T* from, T* to) {
  const int64_t size = layout.outputs * layout.depth;
  for (const T* end = from + layout.matrices * size; from < end; from += size)
    for (int64_t n = 0; n < layout.outputs; ++n)
      for (int64_t k = 0; k < layout.depth; ++k) *to++ = from[place(layout, n, k)];
}

int64_t dot(const int16_t* a, const int16_t* b, int64_t count) {
  int64_t sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

void round_symmetric(const float* x, int64_t count, float* to) {
  float largest = 0;
  for (int64_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(x[i]));
  const float scale = largest / 127, inverse = largest == 0 ? 0 : 127 / largest;
  for (int64_t i = 0; i < count; ++i) to[i] = scale * Range<float>{-127, 127}.clamp(std::round(x[i] * inverse));
}

void round_asymmetric(const float* x, int64_t count, float* to) {
  float low = 0, high = 0;
  for (int64_t i = 0; i < count; ++i) {
    low = std::min(low, x[i]);
    high = std::max(high, x[i]);
  }
  const double step = low == high ? 1 : (static_cast<double>(high) - low) / 255;
  const Range<float> stored{-128, 127};
  const float zero_point = stored.clamp(static_cast<float>(std::round(-128 - low / step)));
  const float scale = static_cast<float>(step), inverse = 1 / scale;
  for (int64_t i = 0; i < count; ++i)
    to[i] = scale * (stored.clamp(std::round(zero_point + x[i] * inverse)) - zero_point);
}

}  // namespace

const float* FloatWeights::elements(const Call& call, const Value& weights) {
  if (!is_signed_in_disguise(weights)) return real_input(call, weights);
  Value as_signed = weights;
  as_signed.type = TensorType::INT8;
  return real_input(call, as_signed);
}

FloatWeights::FloatWeights(const Call& call, const Value& weights, const WeightLayout& layout)
    : engine_(call.runtime->engine()), layout_(layout), unpacked_(elements(call, weights)) {
  check(layout.format != Format::SHUFFLED4x16INT8, "SHUFFLED4x16INT8 weights need a quantized input");
  if (layout.format != Format::DEFAULT) {
    float* rows = call.scratch<float>(weights.count());
    gather_rows(layout, unpacked_, rows);
    unpacked_ = rows;
  }
  if (!weights.is_constant || weights.count() == 0) return;
  for (int64_t matrix = 0; matrix < layout.matrices; ++matrix) packed_.push_back(pack(matrix));
  unpacked_ = nullptr;
}

FloatWeights::~FloatWeights() = default;

std::unique_ptr<simd::Matrix> FloatWeights::pack(int64_t matrix) const {
  const int64_t outputs = layout_.outputs, depth = layout_.depth;
  return std::make_unique<simd::Matrix>(engine_, unpacked_ + matrix * outputs * depth, outputs, depth,
                                        layout_.transposed ? 1 : depth, layout_.transposed ? outputs : 1);
}

void FloatWeights::multiply(int64_t matrix, const float* x, int64_t rows, int64_t x_stride, float* y,
                            int64_t y_stride) {
  if (layout_.depth == 0) {
    for (int64_t row = 0; row < rows; ++row) std::fill_n(y + row * y_stride, layout_.outputs, 0.0f);
    return;
  }
  if (unpacked_ && current_ != matrix) {
    packed_.clear();
    packed_.push_back(pack(matrix));
    current_ = matrix;
  }
  const int64_t piece =
      std::max<int64_t>(64, kProductsBetweenPolls / std::max<int64_t>(layout_.outputs * layout_.depth, 1));
  for (int64_t row = 0; row < rows; row += piece) {
    if (row > 0) poll_interrupt();
    packed_[unpacked_ ? 0 : matrix]->multiply(x + row * x_stride, std::min(piece, rows - row), x_stride,
                                              y + row * y_stride, y_stride);
  }
}

int16_t* IntegerWeights::elements(const Call& call, const Value& value) {
  check(is_quantized_type(value.type) || bit_width(value.type) == 4, "an integer kernel cannot take a ", value.type,
        " operand");
  const AffineRuns runs(value);
  const int64_t count = value.count();
  int16_t* centered = call.scratch<int16_t>(count + simd::kIntegerSlack);
  std::fill_n(centered + count, simd::kIntegerSlack, 0);
  const simd::IntegerKernels* kernels = integer_kernels(call);
  const auto center = (kernels ? kernels : &simd::kBaselineInteger)->center;
  const simd::Stored type = *stored_type(value.type);
  const size_t size = element_size(value.type);
  for (int64_t first = 0; first < count; first += runs.run) {
    const int32_t zero_point = runs.at(first).zero_point;
    check(zero_point == 0 || value.type != TensorType::INT16, "an INT16 operand must have the zero point 0");
    center(type, value.as<char>() + first * size, zero_point, runs.run, centered + first);
  }
  return centered;
}

IntegerWeights::IntegerWeights(const Call& call, const Value& weights, const WeightLayout& layout)
    : layout_(layout), kernels_(integer_kernels(call)), elements_(weights.count()) {
  check(layout.format != Format::SHUFFLED16x1FLOAT32, "SHUFFLED16x1FLOAT32 weights need a float input");
  gather_rows(layout, elements(call, weights), elements_.data());
  if (layout.format == Format::SHUFFLED4x16INT8) {
    check(weights.type == TensorType::UINT8 && affine_of(weights).zero_point == 128,
          "SHUFFLED4x16INT8 weights must be UINT8 with the zero point 128");
    for (int16_t& weight : elements_) weight = static_cast<int8_t>(weight + 128);  // their top bit is stored flipped
  }
  for (size_t first = 0; first < elements_.size(); first += layout.depth) {
    int64_t norm = 0;
    for (int64_t k = 0; k < layout.depth; ++k) norm += std::abs(elements_[first + k]);
    largest_norm_ = std::max(largest_norm_, norm);
  }
  if (largest_norm_ * kNarrowPeak > INT32_MAX) kernels_ = nullptr;
  if (kernels_) pack_panels();
}

// The layout of simd::IntegerProduct.
void IntegerWeights::pack_panels() {
  const int64_t outputs = round_up(layout_.outputs, kernels_->lanes), depth = round_up(layout_.depth, 2);
  std::vector<int16_t> panels(layout_.matrices * outputs * depth);
  const int16_t* row = elements_.data();
  for (int64_t matrix = 0; matrix < layout_.matrices; ++matrix) {
    for (int64_t n = 0; n < layout_.outputs; ++n, row += layout_.depth) {
      const int64_t first = n - n % kernels_->panel, width = std::min<int64_t>(kernels_->panel, outputs - first);
      int16_t* to = panels.data() + (matrix * outputs + first) * depth;
      for (int64_t k = 0; k < layout_.depth; ++k) to[(k / 2 * width + n - first) * 2 + k % 2] = row[k];
    }
  }
  elements_ = std::move(panels);
}

void IntegerWeights::multiply(int64_t matrix, const int16_t* x, int64_t rows, int64_t x_stride, int32_t* y,
                              int64_t y_stride) const {
  // A piece of the input stays in the cache while each panel meets it.
  constexpr int64_t kPieceElements = 1 << 14, kRowMultiple = 60;
  const int64_t size = round_up(layout_.outputs, kernels_->lanes) * round_up(layout_.depth, 2);
  const int64_t piece = round_up(kPieceElements / (layout_.depth + 1) + 1, kRowMultiple);
  for (int64_t row = 0; row < rows; row += piece) {
    if (row > 0) poll_interrupt();
    kernels_->multiply({elements_.data() + matrix * size, layout_.outputs, layout_.depth, x + row * x_stride,
                        std::min(piece, rows - row), x_stride, y + row * y_stride, y_stride});
  }
}

void IntegerWeights::multiply(int64_t matrix, const int16_t* x, int64_t rows, int64_t x_stride, int64_t* y,
                              int64_t y_stride, bool narrow) const {
  const int64_t outputs = layout_.outputs, depth = layout_.depth;
  // Where a sum could overflow 32 bits, the high and the low bytes of a row are multiplied apart.
  const bool splits = !narrow && largest_norm_ * 32768 > INT32_MAX;
  const int64_t padded = depth + simd::kIntegerSlack;
  std::vector<int16_t> parts(kernels_ ? 2 * padded : 0);
  std::vector<int32_t> sums(kernels_ ? 2 * outputs : 0);
  for (int64_t row = 0; row < rows; ++row, x += x_stride, y += y_stride) {
    if (row % 256 == 255 || outputs * depth > kProductsBetweenPolls / 256) poll_interrupt();
    if (!kernels_) {
      for (int64_t n = 0; n < outputs; ++n) y[n] = dot(x, elements_.data() + (matrix * outputs + n) * depth, depth);
      continue;
    }
    for (int64_t k = 0; k < depth; ++k) {
      parts[k] = static_cast<int16_t>(splits ? x[k] & 255 : x[k]);
      parts[padded + k] = static_cast<int16_t>(x[k] >> 8);
    }
    multiply(matrix, parts.data(), splits ? 2 : 1, padded, sums.data(), outputs);
    for (int64_t n = 0; n < outputs; ++n) y[n] = sums[n] + int64_t{sums[outputs + n]} * 256;
  }
}

template <class Weights>
Weights& prepare(std::shared_ptr<Weights>& slot, const Call& call, const Value& weights, const WeightLayout& layout) {
  const auto make = [&] {
    const int64_t bytes =
        std::is_same_v<Weights, FloatWeights>
            ? element_count({weights.is_constant ? layout.matrices : 1, packed_bytes(layout.outputs, layout.depth)})
            : element_count({layout.matrices, layout.outputs + simd::kIntegerSlack, layout.depth + 1, 2});
    return make_counted<Weights>(*call.runtime, weights.count() ? bytes : 0, call, weights, layout);
  };
  if (!weights.is_constant) {
    slot = nullptr;
    return *(slot = make());
  }
  if (slot) return *slot;
  const auto address = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  const Shape key = {layout.outputs, layout.depth, layout.matrices, layout.transposed,
                     static_cast<uint8_t>(layout.format)};
  std::shared_ptr<void>& entry =
      call.runtime->state(text("packed ", std::is_same_v<Weights, FloatWeights>, weights.type, key, weights.shape,
                               address(weights.data), " ", address(weights.quantization())));
  // The entry is weak, so a packing goes with the last operator that uses it, before its address can be used again.
  if (!entry) entry = std::make_shared<std::weak_ptr<Weights>>();
  auto& shared = *static_cast<std::weak_ptr<Weights>*>(entry.get());
  if (!(slot = shared.lock())) shared = slot = make();
  return *slot;
}

template FloatWeights& prepare(std::shared_ptr<FloatWeights>&, const Call&, const Value&, const WeightLayout&);
template IntegerWeights& prepare(std::shared_ptr<IntegerWeights>&, const Call&, const Value&, const WeightLayout&);

bool is_hybrid(const Value& input, const Value& weights) {
  return input.type == TensorType::FLOAT32 &&
         (weights.type == TensorType::INT8 || weights.type == TensorType::INT4 || is_signed_in_disguise(weights));
}

Rounding rounding_by_option(const Call& call, const Value& input, const Value& weights) {
  if (!is_hybrid(input, weights)) return Rounding::kNone;
  const bool asymmetric = call.op.code != OpCode::CUSTOM && call.op.int_option("asymmetric_quantize_inputs");
  return asymmetric ? Rounding::kAsymmetric : Rounding::kSymmetric;
}

const float* round_rows(Rounding rounding, const float* x, int64_t count, int64_t row_size, float* to) {
  if (rounding == Rounding::kNone) return x;
  for (int64_t first = 0; first < count; first += row_size)
    (rounding == Rounding::kSymmetric ? round_symmetric : round_asymmetric)(x + first, row_size, to + first);
  return to;
}

}  // namespace circleopt
