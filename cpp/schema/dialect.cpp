// Which operators and types each dialect can hold.
#include "schema/schema.h"

namespace circleopt {

std::string_view name_of(Dialect dialect) { return dialect == Dialect::kCircle ? "Circle" : "TFLite"; }

bool holds(Dialect dialect, OpCode code) {
  return !name_of(code).empty() && (dialect == Dialect::kCircle || code >= OpCode::ADD);
}

bool holds(Dialect dialect, TensorType type) {
  using enum TensorType;
  if (type == TFLITE_UINT4) return false;  // only a number on the wire: in memory it is UINT4
  if (dialect == Dialect::kCircle) return type >= MXINT8 && type <= BFLOAT16;
  return type >= UINT4 && type <= FLOAT8_E5M2;
}

}  // namespace circleopt
