// A sparse constant is a tree with a level for each axis and block axis, in traversal order. A node of a dense level
// has all its children, one of a CSR level lists them, and the leaves are the stored elements.
#include "ops/tensor/sparse.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ops/core/operands.h"
#include "support/limits.h"

namespace circleopt {
namespace {

size_t element_bytes(const TensorInfo& tensor) {
  check(bit_width(tensor.type) >= 8, "a ", tensor.type, " tensor cannot be sparse");
  check(tensor.has_static_shape(), "a sparse constant cannot have the shape ", tensor.shape);
  return bit_width(tensor.type) / 8;
}

void check_order(const std::vector<int32_t>& order, size_t levels) {
  check(static_cast<int64_t>(levels) <= 2 * limits().rank, "a sparse tensor cannot have ", levels, " levels");
  std::vector<int32_t> all(levels);
  std::iota(all.begin(), all.end(), 0);
  check(std::is_permutation(order.begin(), order.end(), all.begin(), all.end()),
        "a sparse tensor's traversal order must list each of its ", levels, " axes and block axes once");
}

// The dense tensor, with an axis for each level.
View levels_of(const Shape& shape, const std::vector<int32_t>& order, const std::vector<int32_t>& block_sizes,
               const std::vector<int32_t>& block_map) {
  View view(shape);
  for (size_t block = 0; block < block_map.size(); ++block) {
    const int64_t axis = block_map[block], size = block_sizes[block];
    check(axis >= 0 && axis < static_cast<int64_t>(shape.size()) && size > 0 && view.shape[axis] % size == 0,
          "blocks of ", size, " along axis ", axis, " do not fit the sparse tensor's shape ", shape);
    view.shape.push_back(size);
    view.strides.push_back(view.strides[axis]);
    view.narrow(axis, 0, view.shape[axis] / size, size);
  }
  return view.permute({order.begin(), order.end()});
}

// The dense offsets of the next level's nodes.
std::vector<int64_t> children_of(const std::vector<int64_t>& nodes, const Sparsity::Dimension& level, int64_t size,
                                 int64_t stride) {
  std::vector<int64_t> children;
  if (level.format == DimensionType::DENSE) {
    check(level.dense_size == size, "a sparse tensor has a dense level of ", level.dense_size, " for an axis of ",
          size);
    for (int64_t node : nodes)
      for (int64_t index = 0; index < size; ++index) children.push_back(node + index * stride);
    return children;
  }
  const std::vector<int32_t>&segments = level.segments.values, &indices = level.indices.values;
  check(segments.size() > nodes.size() && segments[0] == 0, "a sparse tensor's segments do not fit its shape");
  for (size_t node = 0; node < nodes.size(); ++node) {
    const int64_t first = segments[node], last = segments[node + 1];
    check(first <= last && last - first <= size && last <= static_cast<int64_t>(indices.size()),
          "a sparse tensor's segment from ", first, " to ", last, " is out of range");
    for (int64_t i = first; i < last; ++i) {
      check(indices[i] >= 0 && indices[i] < size, "a sparse tensor's index ", indices[i],
            " is out of range for a dimension of ", size);
      children.push_back(nodes[node] + indices[i] * stride);
    }
  }
  return children;
}

void densify_into(const TensorInfo& tensor, uint8_t* dense) {
  const size_t bytes = element_bytes(tensor), rank = tensor.rank();
  const Sparsity& sparsity = *tensor.sparsity;
  const std::vector<int32_t>& order = sparsity.traversal_order;
  check_order(order, rank + sparsity.block_map.size());
  check(sparsity.dimensions.size() == order.size(), "a sparse tensor must describe each of its levels");
  std::vector<int32_t> block_sizes(sparsity.block_map.size());
  for (size_t level = 0; level < order.size(); ++level)
    if (order[level] >= static_cast<int64_t>(rank))
      block_sizes[order[level] - rank] = sparsity.dimensions[level].dense_size;
  const View levels = levels_of(tensor.shape, order, block_sizes, sparsity.block_map);
  if (element_count(tensor.shape) == 0) return;

  // Each node leads to a stored element or a segment, which bounds the memory by the size of the file.
  size_t max_nodes = tensor.data.size() / bytes;
  for (const Sparsity::Dimension& level : sparsity.dimensions)
    max_nodes = std::max(max_nodes, level.segments.values.size());
  std::vector<int64_t> nodes = {0};
  for (size_t level = 0; level < order.size(); ++level) {
    const bool dense_level = sparsity.dimensions[level].format == DimensionType::DENSE;
    check(!dense_level || nodes.size() <= max_nodes / levels.shape[level], "a sparse tensor's data is cut short");
    nodes = children_of(nodes, sparsity.dimensions[level], levels.shape[level], levels.strides[level]);
  }
  check(nodes.size() <= tensor.data.size() / bytes, "a sparse tensor's data is cut short");
  std::memset(dense, 0, element_count(tensor.shape) * bytes);
  for (size_t i = 0; i < nodes.size(); ++i)
    std::memcpy(dense + nodes[i] * bytes, tensor.data.data() + i * bytes, bytes);
}

void choose_width(Sparsity::Indices& indices) {
  const int32_t maximum = indices.values.empty() ? 0 : *std::max_element(indices.values.begin(), indices.values.end());
  using enum SparseIndexWidth;
  indices.width = maximum <= UINT8_MAX ? kUint8 : maximum <= UINT16_MAX ? kUint16 : kInt32;
}

void densify_shape(Call& call) { call.set(0, call.in(0).shape); }

void run_densify(Call& call) {
  const Tensor* tensor = call.in(0).tensor;
  tensor && tensor->sparsity && tensor->is_stored() ? densify_into(*tensor, call.out().as<uint8_t>())
                                                    : copy_input(call);
}

const RegisterOps kOps = {{OpCode::DENSIFY, {densify_shape, run_densify, kReadsSparse}}};

}  // namespace

Bytes densify(const TensorInfo& tensor) {
  if (!tensor.sparsity) return tensor.data;
  const auto bytes = static_cast<int64_t>(element_bytes(tensor) * element_count(tensor.shape));
  check(bytes <= limits().tensor_bytes, "a sparse tensor of the shape ", tensor.shape, " takes ", bytes,
        " bytes, and the limit `tensor_bytes` is ", limits().tensor_bytes);
  std::vector<uint8_t> dense(bytes);
  densify_into(tensor, dense.data());
  return Bytes::adopt(std::move(dense));
}

TensorInfo sparsify(const TensorInfo& dense, const std::vector<int32_t>& traversal_order,
                    const std::vector<DimensionType>& formats, const std::vector<int32_t>& block_sizes,
                    const std::vector<int32_t>& block_map) {
  const size_t bytes = element_bytes(dense), count = element_count(dense.shape);
  check(dense.data.size() == count * bytes, "the data does not fit ", dense.type, " ", dense.shape);
  check(count > 0 && count <= INT32_MAX, "a tensor of the shape ", dense.shape, " cannot be sparse");
  check(formats.size() >= dense.rank(), "a sparse tensor needs a format for each axis");
  check(block_sizes.size() == block_map.size(), "a sparse tensor needs a size for each block axis");
  check_order(traversal_order, dense.rank() + block_map.size());
  const View levels = levels_of(dense.shape, traversal_order, block_sizes, block_map);
  std::vector<uint8_t> ordered(count * bytes);  // in traversal order, so that each subtree is one run
  copy_walk({levels, View(levels.shape)}, bytes, dense.data.data(), ordered.data());

  Sparsity sparsity = {traversal_order, block_map};
  std::vector<const uint8_t*> nodes = {ordered.data()};
  for (size_t level = 0; level < traversal_order.size(); ++level) {
    const size_t axis = traversal_order[level], run = element_count(levels.shape, level + 1) * bytes;
    const auto size = static_cast<int32_t>(levels.shape[level]);
    const bool listed = axis < dense.rank() && formats[axis] == DimensionType::SPARSE_CSR;
    Sparsity::Dimension csr = {DimensionType::SPARSE_CSR, 0, {.values = {0}}};
    std::vector<const uint8_t*> children;
    for (const uint8_t* child : nodes) {
      for (int32_t index = 0; index < size; ++index, child += run) {
        if (listed && std::all_of(child, child + run, [](uint8_t byte) { return byte == 0; })) continue;
        children.push_back(child);
        csr.indices.values.push_back(index);
      }
      csr.segments.values.push_back(static_cast<int32_t>(children.size()));
    }
    choose_width(csr.segments);
    choose_width(csr.indices);
    sparsity.dimensions.push_back(listed ? std::move(csr) : Sparsity::Dimension{DimensionType::DENSE, size});
    nodes = std::move(children);
  }
  std::vector<uint8_t> stored;
  for (const uint8_t* leaf : nodes) stored.insert(stored.end(), leaf, leaf + bytes);
  if (stored.empty()) stored.resize(bytes);  // a tensor without data would not be a constant
  TensorInfo sparse = dense;
  sparse.data = Bytes::adopt(std::move(stored));
  sparse.sparsity = std::make_shared<Sparsity>(std::move(sparsity));
  return sparse;
}

}  // namespace circleopt
