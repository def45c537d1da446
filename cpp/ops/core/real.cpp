#include "ops/core/real.h"

#include "ir/constants.h"

namespace circleopt {
namespace {

constexpr int64_t kChunk = 256;

// Calls visit(first, count, affine) on short stretches of elements that share a scale.
template <class Visit>
void for_each_stretch(const Value& value, Visit visit) {
  if (!value.quantization())
    fail("it takes floats or quantized integers, but ", value.tensor ? quote(value.tensor->name) : "an operand", " is ",
         value.type, " with no scale");
  const AffineRuns runs(value);
  for (int64_t first = 0, end = value.count(); first < end;) {
    const int64_t count = std::min(kChunk, runs.run - first % runs.run);
    visit(first, count, runs.at(first));
    first += count;
  }
}

}  // namespace

AffineRuns::AffineRuns(const Value& value) {
  const Quantization* quantization = value.quantization();
  if (!quantization || quantization->scale.size() == 1) {
    affines = {affine_of(value)};
    run = value.count();
    return;
  }
  const size_t axis = value.rank() == 1 ? 0 : normalize_axis(quantization->quantized_dimension, value.rank());
  affines = channel_affines(value, axis);
  run = element_count(value.shape, axis + 1);
}

void load_reals(const Value& value, float* to) {
  if (value.type == TensorType::FLOAT32) {
    std::copy_n(value.as<float>(), value.count(), to);
  } else if (value.type == TensorType::FLOAT16) {
    std::transform(value.as<uint16_t>(), value.as<uint16_t>() + value.count(), to, half_to_float);
  } else if (value.type == TensorType::INT64) {  // the bias of a 16-bit layer
    for_each_stretch(value, [&](int64_t first, int64_t count, Affine affine) {
      for (int64_t i = first; i < first + count; ++i)
        to[i] = static_cast<float>((static_cast<double>(value.as<int64_t>()[i]) - affine.zero_point) * affine.scale);
    });
  } else {
    const size_t size = element_size(value.type);
    for_each_stretch(value, [&](int64_t first, int64_t count, Affine affine) {
      int32_t stored[kChunk];
      load_ints(value.type, value.as<char>() + first * size, count, stored);
      for (int64_t i = 0; i < count; ++i) to[first + i] = affine.dequantize(stored[i]);
    });
  }
}

void store_reals(const float* from, const Value& value) {
  if (value.type == TensorType::FLOAT32) {
    if (from != value.data) std::copy_n(from, value.count(), value.as<float>());
  } else if (value.type == TensorType::FLOAT16) {
    std::transform(from, from + value.count(), value.as<uint16_t>(), float_to_half);
  } else {
    const Range<int32_t> range = range_of(value.type);
    const size_t size = element_size(value.type);
    for_each_stretch(value, [&](int64_t first, int64_t count, Affine affine) {
      int32_t stored[kChunk];
      for (int64_t i = 0; i < count; ++i) stored[i] = affine.quantize(from[first + i], range);
      store_ints(value.type, stored, count, value.as<char>() + first * size);
    });
  }
}

const float* real_input(const Call& call, const Value& value) {
  float* reals = real_output(call, value);
  if (value.type != TensorType::FLOAT32) load_reals(value, reals);
  return reals;
}

float* real_output(const Call& call, const Value& value) {
  return value.type == TensorType::FLOAT32 ? value.as<float>() : call.scratch<float>(value.count());
}

void add_bias_and_clamp(float* rows, int64_t count, int64_t columns, const float* bias, Range<float> range) {
  if (bias) {
    for (float* row = rows; row < rows + count; row += columns)
      for (int64_t i = 0; i < columns; ++i) row[i] = range.clamp(row[i] + bias[i]);
  } else if (std::isfinite(range.low) || std::isfinite(range.high)) {
    for (int64_t i = 0; i < count; ++i) rows[i] = range.clamp(rows[i]);
  }
}

TensorType result_type(const Call& call, const Value& input) {
  const TensorType declared = call.out().type;
  const bool widens = is_quantized_type(input.type) && (declared == TensorType::INT16 || declared == TensorType::INT32);
  return widens ? declared : input.type;
}

int64_t broadcast_source(int64_t index, const Shape& shape, const Shape& own) {
  int64_t source = 0, stride = 1;
  for (size_t back = 1; back <= own.size(); ++back) {
    const int64_t dim = shape[shape.size() - back], own_dim = own[own.size() - back];
    source += index % dim % own_dim * stride;
    index /= dim;
    stride *= own_dim;
  }
  return source;
}

void check_rank(const Value& value, size_t rank, std::string_view role) {
  check(value.rank() == rank, "the ", role, " must have rank ", rank, ", not the shape ", value.shape);
}

void check_shape(const Value& value, const Shape& shape, std::string_view role) {
  check(shapes_fit(value.shape, shape), "the ", role, " must have the shape ", shape, ", not ", value.shape);
}

void check_size(const Value& value, int64_t count, std::string_view role) {
  check(dims_fit(value.count(), count), "the ", role, " must have ", count, " elements, not the shape ", value.shape);
}

}  // namespace circleopt
