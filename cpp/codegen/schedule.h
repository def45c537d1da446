// Orders a program's steps, and fuses those that work frame by frame into one loop, so that the sequences between them
// shrink to one frame:
//
//   for t: sequence[t] = gru(input[t])            for t:
//   for t: output[t] = dense(sequence[t])    ->     frame = gru(input[t])
//                                                   output[t] = dense(frame)
//
// 1. Each recurrent layer has a rhythm: its number of frames and its direction. That spreads to the other steps of
//    every buffer that all its steps touch frame by frame.
// 2. A dependence is fusible if both steps have one rhythm and touch the buffer frame by frame. Steps get levels that
//    rise along every other dependence. So no path leaves a level and returns to it.
// 3. The steps of one level that fusible dependences connect are a loop.
#pragma once

#include <optional>

#include "codegen/program.h"

namespace circleopt::codegen {

// A step's space, cut into frames: the axes that count the frames, and those that are left within one.
struct FrameSplit {
  struct Axis {
    int64_t size;
    std::vector<int64_t> strides;  // one for each access
  };
  std::vector<Axis> across, within;

  static std::optional<FrameSplit> of(const Step& step, int64_t frames);
  // The distance from frame to frame of an access, if it is always the same.
  std::optional<int64_t> frame_stride(size_t access) const;
};

struct Loop {
  std::vector<size_t> steps;
  int64_t frames = 1;  // 1 for a step that runs alone and whole
  bool is_backward = false;
};

struct Schedule {
  std::vector<Loop> loops;
  std::vector<int64_t> frames;  // for each buffer; if more than 1, only one of them is stored at a time
};

// What may start a rhythm.
enum class Fusion { kNothing, kRecurrentLayers, kEverySequence };

Schedule make_schedule(const Program& program, Fusion fusion);

}  // namespace circleopt::codegen
