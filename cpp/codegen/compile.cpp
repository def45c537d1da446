#include "codegen/compile.h"

#include "codegen/lowering.h"

namespace circleopt::codegen {

Compiled compile(const Model& model, const std::string& name, Fusion most_fusion) {
  Compiled best{Lowering::lower(model)};
  // A loop keeps all that it reads and writes alive at once, so more fusion can need more memory.
  for (const Fusion fusion : {Fusion::kNothing, Fusion::kRecurrentLayers, Fusion::kEverySequence}) {
    if (fusion > most_fusion) break;
    Schedule schedule = make_schedule(best.program, fusion);
    MemoryPlan memory = plan_memory(best.program, schedule);
    if (fusion != Fusion::kNothing && memory.arena_bytes >= best.memory.arena_bytes) continue;
    best.schedule = std::move(schedule);
    best.memory = std::move(memory);
  }
  best.sources = write_sources(best.program, best.schedule, best.memory, name);
  return best;
}

}  // namespace circleopt::codegen
