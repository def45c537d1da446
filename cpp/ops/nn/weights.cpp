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

// Products of 10-bit numbers are summed in 32 bits, which vectorizes well, for as long as they cannot overflow.
int64_t narrow_dot(const int16_t* a, const int16_t* b, int64_t count) {
  constexpr int64_t kSafeTerms = 1 << 13;
  int64_t total = 0;
  for (int64_t first = 0; first < count; first += kSafeTerms) {
    const int64_t end = std::min(count, first + kSafeTerms);
    int32_t sum = 0;
    for (int64_t i = first; i < end; ++i) sum += a[i] * b[i];
    total += sum;
  }
  return total;
}

int64_t wide_dot(const int16_t* a, const int16_t* b, int64_t count) {
  int64_t sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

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
  int16_t* centered = call.scratch<int16_t>(count);
  const auto subtract = [&](const auto* stored) {
    for (int64_t first = 0; first < count; first += runs.run) {
      const int32_t zero_point = runs.at(first).zero_point;
      check(zero_point == 0 || value.type != TensorType::INT16, "an INT16 operand must have the zero point 0");
      for (int64_t i = first; i < first + runs.run; ++i) centered[i] = static_cast<int16_t>(stored[i] - zero_point);
    }
  };
  if (value.type == TensorType::INT16) {
    subtract(value.as<int16_t>());
  } else if (range_of(value.type).low < 0) {
    subtract(value.as<int8_t>());
  } else {
    subtract(value.as<uint8_t>());
  }
  return centered;
}

IntegerWeights::IntegerWeights(const Call& call, const Value& weights, const WeightLayout& layout)
    : layout_(layout), narrow_(weights.type != TensorType::INT16), rows_(weights.count()) {
  check(layout.format != Format::SHUFFLED16x1FLOAT32, "SHUFFLED16x1FLOAT32 weights need a float input");
  gather_rows(layout, elements(call, weights), rows_.data());
  if (layout.format != Format::SHUFFLED4x16INT8) return;
  check(weights.type == TensorType::UINT8 && affine_of(weights).zero_point == 128,
        "SHUFFLED4x16INT8 weights must be UINT8 with the zero point 128");
  for (int16_t& weight : rows_) weight = static_cast<int8_t>(weight + 128);  // they are stored with the top bit flipped
}

void IntegerWeights::multiply(int64_t matrix, const int16_t* x, int64_t rows, int64_t x_stride, int64_t* y,
                              int64_t y_stride, bool narrow) const {
  const int64_t outputs = layout_.outputs, depth = layout_.depth;
  const int16_t* weights = rows_.data() + matrix * outputs * depth;
  for (int64_t row = 0; row < rows; ++row, x += x_stride, y += y_stride) {
    if (row % 256 == 255 || outputs * depth > kProductsBetweenPolls / 256) poll_interrupt();
    for (int64_t n = 0; n < outputs; ++n)
      y[n] = narrow && narrow_ ? narrow_dot(x, weights + n * depth, depth) : wide_dot(x, weights + n * depth, depth);
  }
}

template <class Weights>
Weights& prepare(std::shared_ptr<Weights>& slot, const Call& call, const Value& weights, const WeightLayout& layout) {
  const auto make = [&] {
    const int64_t bytes =
        std::is_same_v<Weights, FloatWeights>
            ? element_count({weights.is_constant ? layout.matrices : 1, packed_bytes(layout.outputs, layout.depth)})
            : weights.count() * static_cast<int64_t>(sizeof(int16_t));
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
