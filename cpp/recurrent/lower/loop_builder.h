// Builds a WHILE that counts up to a limit.
#pragma once

#include "rewrite/builder.h"

namespace circleopt {

class LoopBuilder {
 public:
  // The loop starts with `carried`, tensors of `outer`. Its counter, an INT32 scalar, starts at 0.
  LoopBuilder(Builder& outer, const std::string& name, const std::vector<Tensor*>& carried);

  Builder& body() { return body_; }
  Tensor* counter() const { return body_.graph().inputs()[0]; }
  Tensor* carried(size_t index) const { return body_.graph().inputs()[index + 1]; }

  // A tensor of `outer`, or null, as the body sees it. Weights become the body's own constants, on the same data, so
  // that a runtime can pack them once; anything else becomes an operand of the loop.
  Tensor* import(Tensor* tensor);

  // The body gives `next`, and runs while the counter, which grows by `stride`, is below the scalar `limit` of `outer`.
  // Returns the last carried values.
  std::vector<Tensor*> finish(std::vector<Tensor*> next, Tensor* limit, int64_t stride = 1);

 private:
  Tensor* add_operand(Tensor* tensor);

  Builder& outer_;
  std::string name_;
  Builder body_;
  std::vector<Tensor*> operands_;
};

}  // namespace circleopt
