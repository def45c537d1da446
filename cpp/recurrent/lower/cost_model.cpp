// The costs that cost_model.h lists, in nanoseconds. They are a least-squares fit to 44 random layers in every
// schedule, on LiteRT 2.4 and an AMD Zen 5, which left an error of 5%.
#include "recurrent/lower/cost_model.h"

#include <algorithm>
#include <cmath>

#include "recurrent/lower/step.h"

namespace circleopt {
namespace {

constexpr double kCacheBytes = 512 << 10;   // of one core, which the weights can count on
constexpr double kBytesPerOperator = 1000;  // of XNNPACK's own data, which shares the cache
constexpr double kFastMissPerByte = 0.005;  // as fitted
// Schedules are chosen for a slower last-level cache. A loop loses a fraction where the cache is fast, copies that
// miss cost a multiple where it is slow, and they take memory and loading time everywhere.
constexpr double kSlowMissPerByte = 0.02;
constexpr double kCopyPerByte = 0.01;
constexpr double kOperator = 30;  // to start one in XNNPACK
constexpr double kIteration = 140;
constexpr double kStackedIteration = 220;  // the position and the DYNAMIC_UPDATE_SLICE
constexpr double kLoopEntry = 2500;
constexpr double kEntryPerOperator = 100;
constexpr int64_t kMaxStepsPerIteration = 16;
constexpr int64_t kBlockOfUnknownLength = 32;
constexpr int64_t kRowsOfEfficientMatmul = 8;
constexpr int64_t kMaxProjectionBytes = 1 << 20;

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
  const double cost = kLoopEntry + outer + count * static_cast<double>(even_block) * copy;
  if (cost < best.cost) best = {{even_block}, cost};
  // Past this, even the loop over the blocks is worth a block.
  if (blocks > 2 * kBlockOfUnknownLength) best.block_sizes = block_sizes_for(kUnknown, entry_bytes, body_operators);
  return best;
}

// XNNPACK widens float16 as it packs.
double packed_bytes(const Tensor& weights) {
  return static_cast<double>(element_count(weights.shape)) * (weights.type == TensorType::INT8 ? 1 : 4);
}

// A batch that keeps the matmul busy gains nothing from projecting all steps at once, and would leave the cache for it.
bool should_project_first(const RecurrentLayer& layer) {
  if (layer.batch() < kRowsOfEfficientMatmul) return true;
  const int64_t bytes = element_count({layer.steps(), layer.batch(), layer.gates(), layer.units(), 4});
  return bytes >= 0 && bytes <= kMaxProjectionBytes;
}

class CostModel {
 public:
  CostModel(const RecurrentLayer& layer, double miss_per_byte)
      : miss_per_byte_(miss_per_byte),
        steps_(layer.steps()),
        step_operators_(StepEmitter::operator_count(layer.cell)),
        step_bytes_(packed_bytes(*layer.recurrent_weights) + kBytesPerOperator * static_cast<double>(step_operators_)),
        input_weight_bytes_(packed_bytes(*layer.input_weights)),
        step_output_bytes_(
            is_needed(layer.sequence) ? element_count({std::max<int64_t>(layer.batch(), 1), layer.units(), 4}) : 0) {}

  double unrolled() const { return misses(step_bytes_, steps_); }

  // A converter's steps each project their own input, which takes at least one more operator.
  double unrolled_by_converter() const {
    return misses(step_bytes_ + input_weight_bytes_, steps_) + kOperator * static_cast<double>(steps_);
  }

  // Fills in the blocks.
  double loop(Schedule& schedule) const {
    const int64_t steps = schedule.steps_per_iteration;
    const int64_t iterations = steps_ / steps;
    const int64_t operators = steps * step_operators_;
    double cost = misses(step_bytes_, steps + steps_ % steps) + kIteration * static_cast<double>(iterations);
    if (step_output_bytes_ == 0) return cost + entry_cost(operators);
    const Stacking stacking = cheapest_stacking(iterations, element_count({steps, step_output_bytes_}), operators);
    schedule.block_sizes = stacking.block_sizes;
    // The steps after the loop are joined to its sequence.
    if (steps_ % steps) cost += kCopyPerByte * static_cast<double>(steps_) * static_cast<double>(step_output_bytes_);
    return cost + stacking.cost + kStackedIteration * static_cast<double>(iterations);
  }

 private:
  double misses(double step_bytes, int64_t written_steps) const {
    const double missed_share = std::max(0.0, 1 - kCacheBytes / (step_bytes * static_cast<double>(written_steps)));
    return static_cast<double>(steps_) * step_bytes * missed_share * miss_per_byte_;
  }

  const double miss_per_byte_;
  const int64_t steps_;
  const int64_t step_operators_;
  const double step_bytes_;  // what one written step keeps in the cache
  const double input_weight_bytes_;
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
  best.projects_first = should_project_first(layer);
  const int64_t steps = layer.steps();
  if (steps < 0) {
    best.block_sizes = block_sizes_for(steps, 0, 0);
    return best;
  }
  if (steps == 0 || (steps == 1 && !must_loop)) return unrolled;

  const CostModel model(layer, kSlowMissPerByte);
  double least = model.loop(best);
  if (!best.projects_first) return best;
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

bool beats_unrolled_original(const RecurrentLayer& layer, Schedule schedule) {
  const CostModel model(layer, kFastMissPerByte);
  return model.loop(schedule) < model.unrolled_by_converter();
}

}  // namespace circleopt
