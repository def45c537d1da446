// Builds a WHILE that counts up to a limit.
//
//   for (counter = 0; counter < limit; counter += stride) carried = body(counter, carried, imported)
#pragma once

#include <unordered_map>

#include "rewrite/builder.h"

namespace circleopt {

class LoopBuilder {
 public:
  // The loop starts with `carried`, tensors of `outer`. Its counter, an INT32 scalar, starts at 0. If `outer` builds
  // the body of another loop, that is `enclosing`.
  LoopBuilder(Builder& outer, const std::string& name, const std::vector<Tensor*>& carried,
              LoopBuilder* enclosing = nullptr);

  Builder& body() { return body_; }
  Tensor* counter() const { return body_.graph().inputs()[0]; }
  std::vector<Tensor*> carried() const;

  // A tensor of any graph around the loop, or null, as the body sees it. Weights become the body's own constants, on
  // the same data, so that a runtime can pack them once; anything else becomes an operand of the loop.
  Tensor* import(Tensor* tensor);

  // The body gives `next`. `limit` and `stride` are INT32 scalars of any graph around the loop; a null stride is 1.
  // Returns the last carried values.
  std::vector<Tensor*> finish(std::vector<Tensor*> next, Tensor* limit, Tensor* stride = nullptr);

 private:
  Tensor* add_operand(Tensor* tensor);
  Graph* condition(Tensor* limit);

  Builder& outer_;
  LoopBuilder* const enclosing_;
  const std::string name_;
  const size_t carried_count_;
  Builder body_;
  std::vector<Tensor*> operands_;
  std::unordered_map<const Tensor*, Tensor*> imported_;
};

// A new input of the builder's graph, with the type, the scales and the shape of `like`.
Tensor* input_like(Builder& builder, const TensorInfo& like);

// Erases what the builder made and its graph's outputs do not need, as the driver does for a rule.
void erase_unused(Builder& builder);

}  // namespace circleopt
