// Writes a scheduled and planned program as C.
#pragma once

#include "codegen/memory_plan.h"

namespace circleopt::codegen {

struct Sources {
  std::string code;                       // NAME.c: a function for each loop, NAME_reset and NAME_run
  std::string constants;                  // NAME_constants.h, which only NAME.c includes: weights and descriptors
  std::vector<std::string> kernel_files;  // of runtime/, which they include from the folder "kernels"
  std::vector<int64_t> constant_bytes;    // for each layer; a constant that several share counts for the first
};

// The code includes NAME.h, which declares its two functions. That header is not written here.
Sources write_sources(const Program& program, const Schedule& schedule, const MemoryPlan& memory,
                      const std::string& name);

}  // namespace circleopt::codegen
