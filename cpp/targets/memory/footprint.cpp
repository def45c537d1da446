#include "targets/memory/footprint.h"

#include "format/format.h"
#include "targets/versions.h"

namespace circleopt {

std::optional<Footprint> footprint(const Model& model, const Target& target) {
  if (!target.arena) return std::nullopt;
  // The two dialects take the same room, and a model that is not lowered yet may fit only its own.
  bool fits = true;
  for (const Graph* graph : model.graphs())
    for (const Op* op = graph->first(); op; op = op->next()) fits &= holds(target.dialect, op->code);
  const std::unique_ptr<Model> as_saved = model.clone();
  assign_versions(*as_saved);
  int64_t file_bytes = 0;
  for (const Bytes& piece : write_model(*as_saved, fits ? target.dialect : model.dialect)) file_bytes += piece.size();
  return Footprint{file_bytes, target.arena(model, 4), target.arena(model, 8)};
}

}  // namespace circleopt
