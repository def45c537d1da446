// A program with a pass of its own, which runs among the built-in ones: own_pass IN OUT
#include <cstdio>

#include "format/format.h"
#include "optimizer/optimizer.h"
#include "support/files.h"

namespace {

using namespace circleopt;
using namespace circleopt::pattern;

std::vector<Rule> rules() {
  const auto rewrite = [](const Match& match, Rewriter& rewriter) -> Outcome {
    if (match["x"]->type != TensorType::FLOAT32) return decline("its input is ", match["x"]->type);
    return rewriter.op(OpCode::EXP, {rewriter.op(OpCode::LOG_SOFTMAX, {match["x"]})});
  };
  const auto has_unit_beta = [](const Tensor& result) { return result.producer()->float_option("beta") == 1; };
  return {{op(OpCode::SOFTMAX, {any("x")}).where(has_unit_beta), rewrite}};
}

const RegisterPass kPass({.name = "softmax_by_log", .help = "Write SOFTMAX as EXP of LOG_SOFTMAX.", .rules = rules});

}  // namespace

int main(int count, char** words) {
  try {
    check(count == 3, "usage: own_pass IN OUT");
    const std::unique_ptr<Model> model = load_model(words[1]);
    Context context;
    context.named = {"fuse_gru", "softmax_by_log"};
    optimize(*model, context);
    write_file(words[2], export_model(*model, dialect_of_path(words[2]), context.report));
    for (const Event& event : context.report.events)
      std::printf("%s %s %s\n", event.pass.c_str(), event.op.c_str(), event.message.c_str());
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
