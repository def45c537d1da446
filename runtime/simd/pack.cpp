// Packs weights into the panels that variant.h describes.
#include <bit>
#include <cstring>
#include <new>

#include "simd/internal.h"

namespace circleopt::simd {
namespace {

int64_t element_bytes(co_weight_type type) {
  return type == CO_WEIGHTS_FLOAT32 ? 4 : type == CO_WEIGHTS_FLOAT16 ? 2 : 1;
}

template <class T>
T element(const void* array, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(array) + index * static_cast<int64_t>(sizeof(T)), sizeof(T));
  return value;
}

float widen_float16(uint16_t bits) {
  const uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float magnitude = exponent == 0
                              ? static_cast<float>(fraction) * 0x1p-24f
                              : std::bit_cast<float>((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
  return bits >> 15 ? -magnitude : magnitude;
}

// Some gates of a matrix, as their owner has them.
struct Source {
  co_weight_type type;
  const co_simd_gate* gates;
  int gate_count;
  int64_t units;
  int64_t depth;
  int64_t unit_stride = depth;
  int64_t depth_stride = 1;
};

class Packer {
 public:
  Packer(const co_simd_variant& variant, const Source& source) : source_(source), is_reference_(!variant.floats) {
    const bool widens = source.type == CO_WEIGHTS_FLOAT16 && (is_reference_ || !variant.floats->converts_float16);
    panels_.type = widens ? CO_WEIGHTS_FLOAT32 : source.type;
    panels_.depth = source.depth;
    panels_.vectors = is_reference_ ? 1 : source.gate_count == 4 ? 4 : 3;
    stored_type_ = is_reference_ ? CO_WEIGHTS_FLOAT32 : panels_.type;
    lanes_ = is_reference_ ? 1 : variant.floats->lanes;
    width_ = panels_.vectors * lanes_;
    panels_.outputs = round_up(source.gate_count * round_up(source.units, lanes_), width_);
    const int64_t output_bytes = stored_type_ == CO_WEIGHTS_INT8
                                     ? 3 * sizeof(float) + round_up(source.depth, kDotDepth)
                                     : sizeof(float) + source.depth * element_bytes(stored_type_);
    panels_.panel_bytes = round_up(width_ * output_bytes, lanes_ * sizeof(float));
  }

  Panels pack(Carver& memory) {
    const int64_t bytes = panels_.outputs / width_ * panels_.panel_bytes;
    char* data = memory.take<char>(bytes);
    if (!data) return panels_;
    std::memset(data, 0, bytes);
    for (int gate = 0; gate < source_.gate_count; ++gate) {
      for (int64_t unit = 0; unit < source_.units; ++unit) {
        const int64_t output = is_reference_ ? gate * source_.units + unit
                                             : (unit / lanes_ * source_.gate_count + gate) * lanes_ + unit % lanes_;
        pack_output(source_.gates[gate], unit, data + output / width_ * panels_.panel_bytes, output % width_);
      }
    }
    panels_.data = data;
    return panels_;
  }

 private:
  void pack_output(const co_simd_gate& gate, int64_t unit, char* panel, int64_t column) const {
    auto* header = reinterpret_cast<float*>(panel);
    if (gate.bias) header[column] = element<float>(gate.bias, unit);
    const int64_t first = unit * source_.unit_stride, stride = source_.depth_stride;
    const int64_t depth = source_.depth, width = width_;
    const float scale = source_.type == CO_WEIGHTS_INT8 ? gate.scales[gate.scale_per_unit ? unit : 0] : 1;

    if (stored_type_ == CO_WEIGHTS_INT8) {
      auto* weights = reinterpret_cast<int8_t*>(header + 3 * width) + column * kDotDepth;
      int32_t sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const auto weight = element<int8_t>(gate.weights, first + k * stride);
        weights[k / kDotDepth * width * kDotDepth + k % kDotDepth] = weight;
        sum += weight;
      }
      header[width + column] = scale;
      reinterpret_cast<int32_t*>(header + 2 * width)[column] = sum;
    } else if (stored_type_ == CO_WEIGHTS_FLOAT16) {
      auto* weights = reinterpret_cast<uint16_t*>(header + width) + column;
      for (int64_t k = 0; k < depth; ++k) weights[k * width] = element<uint16_t>(gate.weights, first + k * stride);
    } else {
      float* weights = header + width + column;
      for (int64_t k = 0; k < depth; ++k) weights[k * width] = real_weight(gate.weights, first + k * stride, scale);
    }
  }

  float real_weight(const void* weights, int64_t index, float scale) const {
    if (source_.type == CO_WEIGHTS_FLOAT32) return element<float>(weights, index);
    if (source_.type == CO_WEIGHTS_FLOAT16) return widen_float16(element<uint16_t>(weights, index));
    return scale * element<int8_t>(weights, index);
  }

  const Source source_;
  const bool is_reference_;
  Panels panels_{};
  co_weight_type stored_type_;
  int64_t lanes_;
  int64_t width_;
};

const co_simd_layer* pack_layer(const co_simd_variant& variant, const co_simd_layer_source& source, Carver& memory) {
  const co_recurrent_cell& cell = source.cell;
  const auto pack = [&](const co_simd_weights& weights, int first_gate, int gates, int64_t depth) {
    return Packer(variant, {weights.type, weights.gates + first_gate, gates, cell.units, depth}).pack(memory);
  };
  void* place = memory.take<co_simd_layer>(1);
  const int gates = co_cell_gates(cell.kind);
  const bool resets_before = cell.kind == CO_CELL_GRU && !cell.reset_after;
  const co_simd_layer layer = {
      .variant = &variant,
      .cell = cell,
      .asymmetric_quantize_inputs = source.asymmetric_quantize_inputs,
      .padded_units = round_up(cell.units, variant.floats ? variant.floats->lanes : 1),
      .input = pack(source.input, 0, gates, cell.inputs),
      .recurrent = pack(source.recurrent, 0, resets_before ? 2 : gates, cell.units),
      .candidate = resets_before ? pack(source.recurrent, 2, 1, cell.units) : Panels{},
  };
  return place ? new (place) co_simd_layer(layer) : nullptr;
}

const co_simd_matrix* pack_matrix(const co_simd_variant& variant, const Source& source, Carver& memory) {
  void* place = memory.take<co_simd_matrix>(1);
  Panels panels = Packer(variant, source).pack(memory);
  panels.outputs = source.units;
  return place ? new (place) co_simd_matrix{&variant, panels} : nullptr;
}

// The limit for int8 keeps a sum of 255 * 128 for each weight within 32 bits.
bool is_supported(int64_t depth, co_weight_type type) {
  return depth > 0 && depth <= (type == CO_WEIGHTS_INT8 ? 1 << 16 : 1 << 24);
}

}  // namespace
}  // namespace circleopt::simd

using namespace circleopt::simd;

co_simd_weights co_simd_split_gates(const co_recurrent_cell* cell, int64_t depth, co_weight_type type,
                                    const void* weights, const void* bias, const float* scales, int64_t scale_count) {
  co_simd_weights result = {type, {}};
  for (int index = 0; index < co_cell_gates(cell->kind); ++index) {
    const int64_t row = int64_t{index} * cell->units;
    co_simd_gate& gate = result.gates[index];
    gate.weights = static_cast<const char*>(weights) + row * depth * element_bytes(type);
    gate.bias = bias ? static_cast<const char*>(bias) + row * sizeof(float) : nullptr;
    gate.scale_per_unit = scale_count > 1;
    gate.scales = gate.scale_per_unit ? scales + row : scales;
  }
  return result;
}

size_t co_simd_layer_bytes(const co_simd_variant* variant, const co_simd_layer_source* source) {
  if (!is_supported(source->cell.inputs, source->input.type)) return 0;
  if (!is_supported(source->cell.units, source->recurrent.type)) return 0;
  Carver sizes(nullptr);
  pack_layer(*variant, *source, sizes);
  return sizes.bytes();
}

const co_simd_layer* co_simd_pack_layer(const co_simd_variant* variant, const co_simd_layer_source* source,
                                        void* memory) {
  Carver pieces(memory);
  return pack_layer(*variant, *source, pieces);
}

size_t co_simd_matrix_bytes(const co_simd_variant* variant, int64_t outputs, int64_t depth) {
  Carver sizes(nullptr);
  pack_matrix(*variant, {CO_WEIGHTS_FLOAT32, nullptr, 1, outputs, depth}, sizes);
  return sizes.bytes();
}

const co_simd_matrix* co_simd_pack_matrix(const co_simd_variant* variant, const float* weights, int64_t outputs,
                                          int64_t depth, int64_t output_stride, int64_t depth_stride, void* memory) {
  const co_simd_gate gate = {weights, nullptr, nullptr, false};
  Carver pieces(memory);
  return pack_matrix(*variant, {CO_WEIGHTS_FLOAT32, &gate, 1, outputs, depth, output_stride, depth_stride}, pieces);
}
