// The metadata of a streaming model, as plain data.
#include "format/streaming.h"

#include "bindings/bindings.h"

namespace circleopt::python {
namespace {

py::object read(const Model& model) {
  const std::optional<Streaming> streaming = read_streaming(model);
  if (!streaming) return py::none();
  return py::dict("frames"_a = streaming->frames, "clip_frames"_a = streaming->clip_frames,
                  "states"_a = streaming->states, "input_axes"_a = streaming->input_axes,
                  "output_axes"_a = streaming->output_axes, "output_delays"_a = streaming->output_delays);
}

const RegisterBindings kBindings([](py::module_& m) {
  m.def("read_streaming", read, "model"_a, "The fields of the model's streaming metadata, or None.");
});

}  // namespace
}  // namespace circleopt::python
