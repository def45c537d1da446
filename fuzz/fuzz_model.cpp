// The model reader, on raw bytes. What it accepts must print, and must be read again once it is written.
#include "harness.h"
#include "ir/print.h"

using namespace circleopt;
using namespace circleopt::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  bounded([&] {
    const auto model = read_model(Bytes::copy(data, size));
    to_text(*model);
    const Dialect other = model->dialect == Dialect::kCircle ? Dialect::kTflite : Dialect::kCircle;
    const Bytes file = whole(write_model(*model, size % 4 ? model->dialect : other));
    must_succeed("what was written cannot be read", [&] { read_model(file); });
  });
  return 0;
}
