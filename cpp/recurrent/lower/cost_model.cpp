// The costs that cost_model.h lists, in nanoseconds. They were fitted on LiteRT 2.4 and x86. The cache's are on the
// cautious side, since a loop is slower than unrolled steps by a fraction, and copies that miss can cost a multiple.
#include "recurrent/lower/cost_model.h"

#include <algorithm>
#include <cmath>

#include "recurrent/lower/step.h"

namespace circleopt {
namespace {

constexpr double kCacheBytes = 1 << 20;    // of one core
constexpr double kMissPerByte = 0.05;      // from the next level
constexpr double kBytesPerOperator = 256;  // of XNNPACK's own data, which shares the cache
constexpr double kCopyPerByte = 0.025;
constexpr double kIteration = 450;
constexpr double kStackedIteration = 250;  // the position and the DYNAMIC_UPDATE_SLICE
constexpr double kLoopEntry = 3000;
constexpr double kEntryPerOperator = 350;
constexpr int64_t kMaxStepsPerIteration = 16;
constexpr int64_t kBlockOfUnknownLength = 32;

struct Stacking {
  std::vector<int64_t> block_sizes;
  double cost = 0;
};

double entry_cost(int64_t body_operators) {
  return kLoopEntry + kEntryPerOperator * static_cast<double>(body_operators);
}

// Tries one loop, and blocks of about the size at which entering the inner loop costs as much as copying.
Stacking cheapest_stacking(int64_t iterations, int64_t entry_bytes, int64_t body_operators) {
  const auto count = static_cast<double>(iterations);
  const double copy = 2 * kCopyPerByte * static_cast<double>(entry_bytes);
  const double entry = entry_cost(body_operators);
  Stacking best = {{}, entry + count * count * copy};

  const auto block = static_cast<int64_t>(std::ceil(std::sqrt(count + entry / std::max(copy, 1.0))));
  const int64_t blocks = (iterations + block - 1) / block;
  const int64_t even_block = (iterations + blocks - 1) / blocks;
  const double outer = static_cast<double>(blocks) * (entry + kIteration + count * copy);
  const double cost = entry + outer + count * static_cast<double>(even_block) * copy;
  if (cost < best.cost) best = {{even_block}, cost};
  // Past this, even the loop over the blocks is worth a block.
  if (blocks > 2 * kBlockOfUnknownLength) best.block_sizes = block_sizes_for(kUnknown, entry_bytes, body_operators);
  return best;
}

class CostModel {
 public:
  explicit CostModel(const RecurrentLayer& layer)
      : steps_(layer.steps()),
        step_operators_(StepEmitter::operator_count(layer.cell)),
        // XNNPACK widens float16 as it packs.
        packed_bytes_(static_cast<double>(element_count(layer.recurrent_weights->shape)) *
                      (layer.recurrent_weights->type == TensorType::INT8 ? 1 : 4)),
        step_output_bytes_(
            is_needed(layer.sequence) ? element_count({std::max<int64_t>(layer.batch(), 1), layer.units(), 4}) : 0) {}

  double unrolled() const { return misses(steps_); }

  // Fills in the blocks.
  double loop(Schedule& schedule) const {
    const int64_t steps = schedule.steps_per_iteration;
    const int64_t iterations = steps_ / steps;
    const int64_t operators = steps * step_operators_;
    double cost = misses(steps + steps_ % steps) + kIteration * static_cast<double>(iterations);
    if (step_output_bytes_ == 0) return cost + entry_cost(operators);
    const Stacking stacking = cheapest_stacking(iterations, element_count({steps, step_output_bytes_}), operators);
    schedule.block_sizes = stacking.block_sizes;
    // The steps after the loop are joined to its sequence.
    if (steps_ % steps) cost += kCopyPerByte * static_cast<double>(steps_) * static_cast<double>(step_output_bytes_);
    return cost + stacking.cost + kStackedIteration * static_cast<double>(iterations);
  }

 private:
  double misses(int64_t written_steps) const {
    const double step_bytes = packed_bytes_ + kBytesPerOperator * static_cast<double>(step_operators_);
    const double missed_share = std::max(0.0, 1 - kCacheBytes / (step_bytes * static_cast<double>(written_steps)));
    return static_cast<double>(steps_) * step_bytes * missed_share * kMissPerByte;
  }

  const int64_t steps_;
  const int64_t step_operators_;
  const double packed_bytes_;
  const int64_t step_output_bytes_;  // 0 if no sequence is stacked
};

}  // namespace

std::vector<int64_t> block_sizes_for(int64_t iterations, int64_t entry_bytes, int64_t body_operators) {
  if (iterations < 0) return {kBlockOfUnknownLength * kBlockOfUnknownLength, kBlockOfUnknownLength};
  return cheapest_stacking(std::max<int64_t>(iterations, 1), entry_bytes, body_operators).block_sizes;
}

Schedule fastest_schedule(const RecurrentLayer& layer, int64_t max_written_steps, bool must_loop) {
  const Schedule unrolled = {.blends_masks = true, .style = {.keeps_dimensions = true}};
  Schedule best = unrolled;
  best.steps_per_iteration = 1;
  const int64_t steps = layer.steps();
  if (steps < 0) {
    best.block_sizes = block_sizes_for(steps, 0, 0);
    return best;
  }
  if (steps == 0 || (steps == 1 && !must_loop)) return unrolled;

  const CostModel model(layer);
  double least = model.loop(best);
  for (int64_t size = 2; size <= std::min(kMaxStepsPerIteration, steps / 2); ++size) {
    if (size + steps % size > max_written_steps) continue;
    Schedule schedule = unrolled;
    schedule.steps_per_iteration = size;
    const double cost = model.loop(schedule);
    if (cost >= least) continue;
    least = cost;
    best = schedule;
  }
  return !must_loop && steps <= max_written_steps && model.unrolled() <= least ? unrolled : best;
}

}  // namespace circleopt
