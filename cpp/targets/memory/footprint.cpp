#include "targets/memory/footprint.h"

#include <algorithm>

#include "format/format.h"

namespace circleopt {

std::optional<Footprint> footprint(const Model& model, const Target& target) {
  if (!target.arena) return std::nullopt;
  // The two dialects take the same room, and a model that is not lowered yet may fit only its own.
  const std::vector<Op*> ops = model.main().ops();
  const bool fits = std::all_of(ops.begin(), ops.end(), [&](const Op* op) { return holds(target.dialect, op->code); });
  int64_t file_bytes = 0;
  for (const Bytes& piece : write_model(model, fits ? target.dialect : model.dialect)) file_bytes += piece.size();
  return Footprint{file_bytes, target.arena(model, 4), target.arena(model, 8)};
}

}  // namespace circleopt
