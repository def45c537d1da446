// Compiles a model to C99 that calls the kernels of runtime/portable. docs/compile.md describes the result.
//
//   lowering.h      operators become steps: loop nests that say what they touch (program.h)
//   schedule.h      steps that work frame by frame share a loop
//   memory_plan.h   buffers get their places
//   writer.h        the text
#pragma once

#include "codegen/writer.h"
#include "ir/model.h"

namespace circleopt::codegen {

struct Compiled {
  Program program;  // points into the model
  Schedule schedule;
  MemoryPlan memory;
  Sources sources;
};

// The model must have been lowered for the target "c", and its shapes inferred. `name` must be a C identifier.
// Of the schedules up to `most_fusion`, the first that needs the smallest arena is taken.
Compiled compile(const Model& model, const std::string& name, Fusion most_fusion);

}  // namespace circleopt::codegen
