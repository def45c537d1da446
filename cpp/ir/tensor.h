// Tensors: what flows between operators.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/shape.h"
#include "schema/schema.h"
#include "support/bytes.h"

namespace circleopt {

class Graph;
class Op;
class Tensor;

struct Quantization {
  enum class Details { kNone, kCustom, kMx, kBlockwise, kMultiAxis };

  std::vector<float> min, max, scale;
  std::vector<int64_t> zero_point;
  int32_t quantized_dimension = 0;

  Details details = Details::kNone;
  Bytes custom;                            // kCustom
  int32_t axis = 0;                        // kMx
  Tensor *scales = {}, *zero_points = {};  // kBlockwise and kMultiAxis: constants of the same graph
  int32_t block_size = 0;                  // kBlockwise and kMultiAxis
  std::vector<int32_t> block_dims;         // block_shape, or kMultiAxis's quantized_dimensions

  bool operator==(const Quantization&) const = default;
};

enum class SparseIndexWidth { kAbsent, kInt32, kUint16, kUint8 };  // the tags of SparseIndexVector

struct Sparsity {
  struct Indices {
    SparseIndexWidth width = SparseIndexWidth::kAbsent;
    std::vector<int32_t> values;
    bool operator==(const Indices&) const = default;
  };
  struct Dimension {
    DimensionType format = DimensionType::DENSE;
    int32_t dense_size = 0;
    Indices segments, indices;
    bool operator==(const Dimension&) const = default;
  };
  std::vector<int32_t> traversal_order, block_map;
  std::vector<Dimension> dimensions;

  bool operator==(const Sparsity&) const = default;
};

struct VariantSubType {
  std::vector<int32_t> shape;
  TensorType type = TensorType::FLOAT32;
  bool has_rank = false;
};

// The shape as a file or a recipe gave it. Saving writes it back for as long as it describes the tensor.
struct StoredShape {
  std::vector<int32_t> shape, signature;
  bool has_rank = false;

  Shape declared() const;  // the signature if there is one, else the shape
};

// All of a tensor but its place in a graph.
struct TensorInfo {
  std::string name;
  TensorType type = TensorType::FLOAT32;
  Shape shape;
  bool ranked = true;  // if not, nothing is known of the shape, and `shape` is empty
  StoredShape stored;
  Bytes data;
  std::shared_ptr<const Quantization> quantization;
  std::shared_ptr<const Sparsity> sparsity;
  bool is_variable = false;
  std::vector<VariantSubType> variant_tensors;
  CompressionType compression = CompressionType::NONE;  // Circle only
  uint32_t external_buffer = 0;                         // TFLite only

  bool name_is_absent = false;  // in its file, as opposed to empty

  // What shape inference knows of the elements of a small integer tensor that is computed: numbers and symbols.
  std::optional<std::vector<int64_t>> known_elements;

  size_t rank() const { return shape.size(); }
  bool has_static_shape() const { return ranked && is_static(shape); }
  bool is_quantized() const;  // it has scales or details; a range alone does not count
  StoredShape shape_to_store() const;
};

struct Use {
  Op* op;
  uint32_t index;  // among its inputs
};

class Tensor : public TensorInfo {
 public:
  Graph& graph() const { return *graph_; }
  size_t id() const { return id_; }  // below graph().tensor_capacity(), for tables on the side
  Op* producer() const { return producer_; }
  const std::vector<Use>& uses() const { return uses_; }
  bool is_input() const { return is_input_; }
  bool is_output() const { return is_output_ || in_signature_; }
  bool is_used() const { return !uses_.empty() || is_output(); }
  bool has_one_use() const { return uses_.size() == 1 && !is_output(); }
  bool is_erased() const { return erased_; }

  // Its value is in `data`, in any encoding.
  bool is_stored() const;
  // Its value is in `data`, dense and uncompressed. Never edit one: it may have other users.
  bool is_constant() const { return is_stored() && !sparsity && compression == CompressionType::NONE; }

 private:
  friend class Graph;
  friend class Model;
  friend class Op;
  Graph* graph_ = nullptr;
  Op* producer_ = nullptr;
  std::vector<Use> uses_;
  uint32_t id_ = 0;
  bool is_input_ = false, is_output_ = false, in_signature_ = false, erased_ = false;
};

// The same scales, zero points and details, or none on both.
bool same_quantization(const TensorInfo& a, const TensorInfo& b);

}  // namespace circleopt
