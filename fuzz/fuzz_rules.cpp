// The rule reader, against one small model.
#include "chef/chef.h"
#include "chef/rules.h"
#include "mutate_text.h"

using namespace circleopt;
using namespace circleopt::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const BuiltRecipe built = chef(R"(
    operand { name: "x" type: FLOAT32 shape { dim: [-1, 3, 3, 1] } }
    operand { name: "w" type: FLOAT32 shape { dim: [1, 1, 1, 1] } filler { tag: "constant" arg: "2" } }
    operation { type: "Conv2D" input: ["x", "w", ""] output: "c" }
    operation { type: "Custom" custom_code: "Erf" input: "c" output: "y" }
    input: "x" output: "y")");
  bounded([&] { check_rules(*built.model, as_text(data, size)); });
  return 0;
}
