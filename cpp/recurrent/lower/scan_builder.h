// Builds a loop that carries states and stacks one entry at each iteration, in time linear in its length.
//
// A runtime copies all that a WHILE carries at every iteration, so a loop that carries the whole stack is quadratic.
// Here the iterations fill a short block, and only a loop around them carries the stack:
//
//   for each block:                       carries the states and the stack
//     for each iteration of the block:    carries the states and the block
//       states, entry = body(states)
//       block = DYNAMIC_UPDATE_SLICE(block, entry)
//     stack = DYNAMIC_UPDATE_SLICE(stack, block)
//
// Blocks may be made of blocks in turn. The last block may have room to spare, which is cut off at the end.
#pragma once

#include <functional>

#include "recurrent/lower/loop_builder.h"

namespace circleopt {

struct ScanStack {
  TensorInfo like;                  // its type and scales
  std::vector<Tensor*> dimensions;  // each an INT32 [1]; that of `axis` is ignored
  size_t axis = 0;
  bool backward = false;  // the first iteration writes the last entry
};

struct ScanLoop {
  std::string name;
  Tensor* iterations;           // an INT32 [1]
  std::vector<Tensor*> states;  // their initial values
  std::vector<ScanStack> stacks;
  std::vector<int64_t> block_sizes;  // in iterations, the largest first. Empty: one loop carries the whole stack
};

// Given the number of the iteration, an INT32 scalar, and the states, it returns the next states and then an entry for
// each stack, whose `axis` has size 1.
using ScanBody = std::function<std::vector<Tensor*>(LoopBuilder&, Tensor* iteration, std::vector<Tensor*> states)>;

// Returns the last states, and then the stacks.
std::vector<Tensor*> emit_scan(Builder& builder, const ScanLoop& scan, const ScanBody& body);

// Zeros of the type and scales of `like`. Each dimension is an INT32 [1].
Tensor* zeros(Builder& builder, const TensorInfo& like, const std::vector<Tensor*>& dimensions);

}  // namespace circleopt
