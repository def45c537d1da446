// Counts what kernels keep outside the interpreter's blocks against the limit `memory_bytes`.
#pragma once

#include "ops/op.h"

namespace circleopt {

// It must outlive its charges.
class CountingRuntime : public Runtime {
 public:
  void count(int64_t bytes);  // an Error past the limit; negative to give bytes back

 private:
  int64_t counted_ = 0;
};

// The bytes count until the last copy of it is gone. Take it before allocating them.
using Charge = std::shared_ptr<void>;
Charge charge(Runtime& runtime, int64_t bytes);

template <class T, class... Arguments>
std::shared_ptr<T> make_charged(Runtime& runtime, int64_t bytes, const Arguments&... arguments) {
  struct Charged {
    Charged(Charge charge, const Arguments&... arguments) : charge(std::move(charge)), object(arguments...) {}
    Charge charge;
    T object;
  };
  const auto charged = std::make_shared<Charged>(charge(runtime, bytes + sizeof(Charged)), arguments...);
  return {charged, &charged->object};
}

// A copy that counts for as long as any part of its data is kept.
Array charged_array(Runtime& runtime, const Value& value);

// About what a float matrix takes once it is packed for the tuned kernels, which pad its outputs to whole vectors.
int64_t packed_bytes(int64_t outputs, int64_t depth);

}  // namespace circleopt
