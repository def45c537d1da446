#include "ops/packing/descriptor.h"

#include <numeric>

#include "portable/matvec_f32.h"
#include "portable/matvec_int.h"

namespace circleopt {
namespace {

struct Constant {
  Constant(const Tensor& tensor, std::string_view role) {
    check(tensor.is_constant(), "its ", role, " must be a dense constant");
    // The kernels index with 32 bits, and padding can make a matrix 16 times as large.
    check(element_count(tensor.shape) < int64_t{1} << 27, "its ", role, " of shape ", tensor.shape, " is too large");
    value = constant_value(tensor, keep, strings);
  }
  std::vector<Bytes> keep;
  StringPool strings;
  Value value;
};

}  // namespace

void FieldSetter::operator()(std::string_view path, int32_t& field, int64_t value) const {
  field = saturate<int32_t>(value);
  check(field == value, "its size ", value, " does not fit in 32 bits");
  record(path, value);
}

void FieldSetter::record(std::string_view path, DescriptorField::Content content) const {
  packed_.fields.push_back({text(prefix_, path.substr(path.rfind('.') + 1)), std::move(content)});
}

PackedMatrix pack_int8(const Matrix<int8_t>& matrix, int64_t element_bytes, int64_t groups) {
  const int64_t depth = co_padded(matrix.depth), group_rows = matrix.rows / groups;
  const int64_t strip_width = CO_STRIP_BYTES / element_bytes;
  const std::vector<int8_t> zeros(matrix.rows * depth + CO_MATVEC_SLACK);
  PackedMatrix packed{zeros, zeros};
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const int8_t* weights = matrix.row(row).data();
    int8_t* group = packed.strips.data() + row / group_rows * group_rows * depth;
    for (int64_t first = 0; first < matrix.depth; first += strip_width) {
      const int64_t count = std::min(strip_width, matrix.depth - first);
      std::copy_n(weights + first, count, group + first * group_rows + row % group_rows * co_padded(count));
    }
    int8_t* paired = packed.paired_rows.data() + row / 4 * 4 * depth + row % 4 / 2 * 4 + row % 2;
    for (int64_t k = 0; k < matrix.depth; ++k)
      paired[k / 2 * 8 + k % 2 * 2] = static_cast<int8_t>(weights[k] + (row % 2 ? 0 : 128));
  }
  return packed;
}

std::vector<float> pack_panels(const Matrix<float>& matrix, int64_t groups) {
  const int64_t group_rows = matrix.rows / groups;
  std::vector<float> packed;
  packed.reserve(matrix.elements.size());
  for (int64_t first = 0; first < matrix.rows;) {
    const int64_t width = group_rows - first % group_rows >= CO_WIDE_PANEL ? CO_WIDE_PANEL : CO_NARROW_PANEL;
    for (int64_t k = 0; k < matrix.depth; ++k)
      for (int64_t row = first; row < first + width; ++row) packed.push_back(matrix.row(row)[k]);
    first += width;
  }
  return packed;
}

int64_t row_sum(std::span<const int8_t> row) { return std::accumulate(row.begin(), row.end(), int64_t{0}); }

int64_t largest_row_norm(const Matrix<int8_t>& matrix) {
  int64_t largest = 1;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    int64_t norm = 0;
    for (const int8_t weight : matrix.row(row)) norm += std::abs(weight);
    largest = std::max(largest, norm);
  }
  return largest;
}

std::vector<float> constant_reals(const Tensor& tensor, std::string_view role) {
  const Constant constant(tensor, role);
  std::vector<float> reals(constant.value.count());
  load_reals(constant.value, reals.data());
  return reals;
}

std::vector<float> real_bias(const Tensor* bias, int64_t count) {
  return bias ? constant_reals(*bias, "bias") : std::vector<float>(count);
}

SymmetricWeights::SymmetricWeights(const Tensor& tensor, size_t channel_axis) {
  check(tensor.type == TensorType::INT8 || tensor.type == TensorType::INT4, "its weights are ", tensor.type,
        ", not INT8");
  const Constant constant(tensor, "weights");
  for (const Affine& channel : channel_affines(constant.value, channel_axis)) {
    check(channel.zero_point == 0, "its weights have the zero point ", channel.zero_point, ", not 0");
    scales.push_back(channel.scale);
  }
  elements.assign(constant.value.as<int8_t>(), constant.value.as<int8_t>() + constant.value.count());
}

}  // namespace circleopt
