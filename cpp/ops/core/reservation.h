// Counts what kernels keep outside the interpreter's blocks against the limit `memory_bytes`.
#pragma once

#include "ops/core/op.h"

namespace circleopt {

// It must outlive its reservations.
class CountingRuntime : public Runtime {
 public:
  void count(int64_t bytes);  // an Error past the limit; negative to give bytes back

 private:
  int64_t counted_ = 0;
};

// The bytes count until the last copy of it is gone. Take it before allocating them.
using Reservation = std::shared_ptr<void>;
Reservation reserve_memory(Runtime& runtime, int64_t bytes);

template <class T, class... Arguments>
std::shared_ptr<T> make_counted(Runtime& runtime, int64_t bytes, const Arguments&... arguments) {
  struct Counted {
    Counted(Reservation reservation, const Arguments&... arguments)
        : reservation(std::move(reservation)), object(arguments...) {}
    Reservation reservation;
    T object;
  };
  const auto counted = std::make_shared<Counted>(reserve_memory(runtime, bytes + sizeof(Counted)), arguments...);
  return {counted, &counted->object};
}

// A copy that counts for as long as any part of its data is kept.
Array counted_array(Runtime& runtime, const Value& value);

// About what a float matrix takes once it is packed for the tuned kernels, which pad its outputs to whole vectors.
int64_t packed_bytes(int64_t outputs, int64_t depth);

}  // namespace circleopt
