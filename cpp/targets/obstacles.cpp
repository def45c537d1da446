#include "targets/obstacles.h"

#include <algorithm>

#include "ir/verify.h"

namespace circleopt {
namespace {

std::string flag_for(const Tensor& input) {
  std::string sizes;
  for (size_t axis = 0; axis < input.rank(); ++axis)
    sizes += text(axis ? "," : "", input.shape[axis] >= 0 ? text(input.shape[axis]) : axis ? "N" : "1");
  const bool only_batch = input.ranked && element_count(input.shape, 1) >= 0;
  return text(only_batch ? "--dynamic_batch_to_single_batch or " : "", "--input_shape ", printable(input.name), "=",
              input.ranked ? sizes : "SIZES");
}

}  // namespace

std::vector<const Target*> file_targets() {
  std::vector<const Target*> targets = all_targets();
  std::erase_if(targets, [](const Target* target) { return target->can.recurrent_layer; });
  return targets;
}

bool has_static_results(const Op& op) {
  return std::all_of(op.outputs().begin(), op.outputs().end(), [](auto* output) { return output->has_static_shape(); });
}

std::vector<Obstacle> unknown_dimensions(const Model& model, const Target& target) {
  std::vector<Obstacle> found;
  if (target.can.dynamic_shapes) return found;
  for (const Graph* graph : model.entry_graphs()) {
    for (const Tensor* input : graph->inputs()) {
      if (input->has_static_shape()) continue;
      std::string axes;
      for (size_t axis = 0; axis < input->rank(); ++axis)
        if (input->shape[axis] < 0) axes += text(axes.empty() ? "" : " and ", "dimension ", axis);
      found.push_back({text("input ", quote(input->name), " has the shape ", input->shape, ", with ",
                            input->ranked ? axes : "its rank", " unknown (", flag_for(*input), " fixes that)")});
    }
  }
  return found;
}

std::vector<Obstacle> find_obstacles(const Model& model, const Target& target) {
  std::vector<Obstacle> found = unknown_dimensions(model, target);
  const bool needs_shapes = !target.can.dynamic_shapes && found.empty();
  std::map<std::string, size_t> places;
  for (const Graph* graph : reachable_graphs(model.entry_graphs())) {
    for (Op* op = graph->first(); op; op = op->next()) {
      std::string what = target.obstacle(*op);
      if (what.empty() && needs_shapes && !has_static_results(*op)) what = "the shape of a result is not static";
      if (what.empty()) continue;
      const auto [place, is_new] = places.try_emplace(what, found.size());
      if (is_new) found.push_back({std::move(what), op, 0});
      ++found[place->second].count;
    }
  }
  return found;
}

}  // namespace circleopt
