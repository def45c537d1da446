#include "ops/core/reservation.h"

#include "support/limits.h"

namespace circleopt {

void CountingRuntime::count(int64_t bytes) {
  check(bytes <= 0 || bytes <= limits().memory_bytes - counted_,
        "the model needs more memory than the limit `memory_bytes`, ", limits().memory_bytes);
  counted_ += bytes;
}

Reservation reserve_memory(Runtime& runtime, int64_t bytes) {
  auto* counting = dynamic_cast<CountingRuntime*>(&runtime);
  if (!counting) return nullptr;
  counting->count(bytes);
  return {counting, [bytes](CountingRuntime* payer) { payer->count(-bytes); }};
}

Array counted_array(Runtime& runtime, const Value& value) {
  int64_t bytes = value.byte_size();
  if (value.type == TensorType::STRING)
    for (const std::string* string : std::span(value.as<const std::string*>(), value.count()))
      if (string) bytes += std::ssize(*string);
  const auto owner = make_counted<Bytes>(runtime, bytes);
  Array array = to_array(value);
  *owner = array.data;
  array.data = Bytes(owner, owner->data(), owner->size());
  return array;
}

int64_t packed_bytes(int64_t outputs, int64_t depth) {
  constexpr int64_t kLanes = 16, kBookkeeping = 256;
  return element_count({(outputs + kLanes - 1) / kLanes * kLanes, depth + 1, sizeof(float)}) + kBookkeeping;
}

}  // namespace circleopt
