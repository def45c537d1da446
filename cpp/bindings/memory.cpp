// A model's flash and RAM on a target, and whether it runs there.
#include "analysis/shapes.h"
#include "bindings/bindings.h"
#include "ir/verify.h"
#include "targets/memory/footprint.h"
#include "targets/obstacles.h"

namespace circleopt::python {
namespace {

py::object measure(const Model& model, const std::string& target) {
  const std::optional<Footprint> found = footprint(model, find_target(target));
  if (!found) return py::none();
  return py::make_tuple(found->file_bytes, found->arena_bytes, found->host_arena_bytes);
}

std::vector<Text> obstacles(const Model& original, const std::string& target) {
  if (original.is_edited()) verify(original);
  const std::unique_ptr<Model> model = original.clone();
  infer_shapes(*model);
  std::vector<Text> found;
  for (const Obstacle& obstacle : find_obstacles(*model, find_target(target))) found.push_back(Text(obstacle.what));
  return found;
}

const RegisterBindings kBindings([](py::module_& m) {
  m.def("has_arena", [](const std::string& target) { return find_target(target).arena != nullptr; }, "target"_a);
  m.def("obstacles", obstacles, "model"_a, "target"_a, "What keeps the target from running the model as it is.");
  m.def("footprint", measure, "model"_a, "target"_a, "The file's bytes and the arena's on 32 and 64 bits, or None.");
});

}  // namespace
}  // namespace circleopt::python
