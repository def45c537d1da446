#include "ir/tensor.h"

#include <algorithm>

namespace circleopt {

Shape StoredShape::declared() const {
  const std::vector<int32_t>& dims = signature.empty() ? shape : signature;
  Shape out(dims.begin(), dims.end());
  for (int64_t& dim : out) dim = std::max(dim, kUnknown);
  return out;
}

bool TensorInfo::is_quantized() const {
  return quantization && (!quantization->scale.empty() || quantization->details != Quantization::Details::kNone);
}

StoredShape TensorInfo::shape_to_store() const {
  const std::vector<int32_t>& declared = stored.signature.empty() ? stored.shape : stored.signature;
  const auto agree = [](int64_t a, int64_t b) { return a == b || (a < 0 && b < 0); };
  if (std::equal(shape.begin(), shape.end(), declared.begin(), declared.end(), agree)) return stored;
  StoredShape out;
  out.has_rank = stored.has_rank && ranked;
  const bool dynamic = !is_static(shape);
  for (size_t i = 0; i < rank(); ++i) {
    if (shape[i] > INT32_MAX) fail("tensor ", quote(name), " has the shape ", shape, ", too large for a file");
    // Runtimes without dynamic shapes take the placeholder at its word, so an old one stays.
    const int32_t placeholder = stored.shape.size() == rank() && stored.shape[i] >= 0 ? stored.shape[i] : 1;
    out.shape.push_back(shape[i] < 0 ? placeholder : static_cast<int32_t>(shape[i]));
    if (dynamic) out.signature.push_back(static_cast<int32_t>(std::max(shape[i], kUnknown)));
  }
  return out;
}

bool Tensor::is_stored() const {
  if (producer_ || is_input_ || is_variable || erased_) return false;
  return !data.empty() || std::find(shape.begin(), shape.end(), 0) != shape.end();
}

bool same_quantization(const TensorInfo& a, const TensorInfo& b) {
  if (!a.is_quantized() || !b.is_quantized()) return a.is_quantized() == b.is_quantized();
  const Quantization &p = *a.quantization, &q = *b.quantization;
  if (p.details != Quantization::Details::kNone || q.details != Quantization::Details::kNone) return p == q;
  return p.scale == q.scale && p.zero_point == q.zero_point &&
         (p.scale.size() == 1 || p.quantized_dimension == q.quantized_dimension);
}

}  // namespace circleopt
