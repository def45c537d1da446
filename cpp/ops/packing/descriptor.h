// What the packers share: setting a descriptor's fields, and the layouts of matrices.
#pragma once

#include "ops/core/real.h"
#include "ops/packing/packing.h"

namespace circleopt {

// Each overload sets a field of the host's descriptor, and records it for generated C. `path` ends in the field's name.
class FieldSetter {
 public:
  explicit FieldSetter(PackedLayer& packed, std::string prefix = "") : packed_(packed), prefix_(std::move(prefix)) {}
  FieldSetter inside(std::string_view member) const { return FieldSetter(packed_, text(prefix_, member, ".")); }

  void operator()(std::string_view path, int32_t& field, int64_t value) const;
  void operator()(std::string_view path, float& field, float value) const { record(path, field = value); }
  template <class T>
  void operator()(std::string_view path, const T*& field, std::vector<T> values) const {
    field = values.data();
    record(path, std::move(values));
  }
  void operator()(std::string_view path, const int8_t*& field, PackedMatrix matrix) const {
    field = matrix.strips.data();
    record(path, std::move(matrix));
  }
  template <class T>
  void operator()(std::string_view path, T& field, T value, std::string identifier) const {
    field = value;
    record(path, std::move(identifier));
  }

 private:
  void record(std::string_view path, DescriptorField::Content content) const;

  PackedLayer& packed_;
  std::string prefix_;
};

// CO_SET(set, layer.depth, 40), or CO_SET(set, layer.rounding, CO_NAMED(CO_SYMMETRIC)) for an identifier.
#define CO_SET(setter, field, ...) (setter)(#field, field, __VA_ARGS__)
#define CO_NAMED(identifier) identifier, #identifier

// Row-major.
template <class T>
struct Matrix {
  int64_t rows = 0, depth = 0;
  std::vector<T> elements;

  std::span<const T> row(int64_t index) const { return {elements.data() + index * depth, static_cast<size_t>(depth)}; }
};

// `groups` names runs of `size` rows, of `depth` elements each. They are put in that order, and each is padded with
// zeros to a multiple of four rows.
template <class T>
std::vector<T> padded_groups(const std::vector<T>& elements, const std::vector<int64_t>& groups, int64_t size,
                             int64_t depth = 1) {
  const int64_t padded = (size + 3) / 4 * 4;
  std::vector<T> result(groups.size() * padded * depth);
  for (size_t i = 0; i < groups.size(); ++i)
    std::copy_n(elements.begin() + groups[i] * size * depth, size * depth, result.begin() + i * padded * depth);
  return result;
}

// The layouts of portable/matvec_int.h and matvec_f32.h. The rows are a multiple of four. Each of the `groups` into
// which the rows divide is packed as a matrix of its own. `element_bytes` is of the vector that the matrix will meet.
PackedMatrix pack_int8(const Matrix<int8_t>& matrix, int64_t element_bytes, int64_t groups = 1);
std::vector<float> pack_panels(const Matrix<float>& matrix, int64_t groups = 1);

int64_t row_sum(std::span<const int8_t> row);
// The largest sum of magnitudes in a row, and at least 1. Times the vector's peak, it bounds every partial sum.
int64_t largest_row_norm(const Matrix<int8_t>& matrix);

// Readers of constants. Any other tensor is an Error that names its `role`. An absent bias is `count` zeros.
std::vector<float> constant_reals(const Tensor& tensor, std::string_view role);
std::vector<float> real_bias(const Tensor* bias, int64_t count);
struct SymmetricWeights {
  SymmetricWeights(const Tensor& tensor, size_t channel_axis);  // INT8 or INT4, with the zero point 0
  std::vector<int8_t> elements;
  std::vector<float> scales;  // one for each channel
};

// A tensor's type and quantization, for affine_of and the like.
inline Value described(const Tensor& tensor) { return {.type = tensor.type, .shape = tensor.shape, .tensor = &tensor}; }

}  // namespace circleopt
