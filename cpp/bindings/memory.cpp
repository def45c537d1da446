// A model's flash and RAM on a target.
#include "bindings/bindings.h"
#include "targets/memory/footprint.h"

namespace circleopt::python {
namespace {

py::object measure(const Model& model, const std::string& target) {
  const std::optional<Footprint> found = footprint(model, find_target(target));
  if (!found) return py::none();
  return py::make_tuple(found->file_bytes, found->arena_bytes, found->host_arena_bytes);
}

const RegisterBindings kBindings([](py::module_& m) {
  m.def("has_arena", [](const std::string& target) { return find_target(target).arena != nullptr; }, "target"_a);
  m.def("footprint", measure, "model"_a, "target"_a, "The file's bytes and the arena's on 32 and 64 bits, or None.");
});

}  // namespace
}  // namespace circleopt::python
