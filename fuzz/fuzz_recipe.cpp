// The recipe reader. What it builds must be read again once it is written, and must have a recipe.
#include "chef/chef.h"
#include "mutate_text.h"

using namespace circleopt;
using namespace circleopt::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  bounded([&] {
    const auto model = chef(as_text(data, size)).model;
    const Bytes file = whole(write_model(*model, model->dialect));
    must_succeed("what was written cannot be read", [&] { read_model(file); });
    to_recipe(*model, /*gaussian_above=*/64);
  });
  return 0;
}
