// What a rewrite may do only if the user asked for its pass by name, judged by what it has built.
#include <algorithm>
#include <unordered_map>

#include "passes/fusion/algebra.h"
#include "rewrite/runtimes.h"

namespace circleopt::algebra {
namespace {

// About what an operator and its result take in a file, and so what removing one saves.
constexpr size_t kFreeBytes = 256;
// Weights may grow by this part of those that the match reads, which leaves room for a new bias.
constexpr size_t kFreePart = 8;

// How many tensors, in all subgraphs, store each buffer. It is counted at most once in a sweep over the model.
class BufferUsers {
 public:
  bool is_shared(const Tensor& tensor) {
    if (counts_.empty())
      for (const Graph* graph : tensor.graph().model().graphs())
        for (const Tensor* other : graph->tensors()) counts_[other->data.data()] += other->is_used();
    return counts_[tensor.data.data()] > 1;
  }

 private:
  std::unordered_map<const void*, int> counts_;
};

size_t weight_bytes(const Tensor& tensor) {
  const bool holds_indices = is_integer(tensor.type) && !tensor.is_quantized();
  return holds_indices ? 0 : tensor.data.size();
}

void check_target(const std::vector<Op*>& matched, const Rewriter& rewriter) {
  for (const Op* made : rewriter.made_ops()) {
    const auto same_code = [&](const Op* op) { return op->code == made->code; };
    if (!target_has(rewriter.context, made->code) && std::none_of(matched.begin(), matched.end(), same_code))
      fail("the target has no ", made->name());
  }
}

void check_growth(const std::vector<Op*>& matched, const Rewriter& rewriter, BufferUsers& buffers) {
  size_t made = 0;
  for (const Tensor* tensor : rewriter.made_tensors()) made += weight_bytes(*tensor);
  if (made <= kFreeBytes) return;
  std::vector<const Tensor*> read;
  size_t allowed = kFreeBytes;
  for (const Op* op : matched) {
    for (const Tensor* input : op->inputs()) {
      if (!input || std::count(read.begin(), read.end(), input)) continue;
      read.push_back(input);
      allowed += weight_bytes(*input) / kFreePart;
    }
  }
  const auto is_matched = [&](const Use& use) { return std::count(matched.begin(), matched.end(), use.op) > 0; };
  for (const Tensor* tensor : read) {
    if (made <= allowed) return;
    if (!tensor->is_output() && std::all_of(tensor->uses().begin(), tensor->uses().end(), is_matched) &&
        !buffers.is_shared(*tensor))
      allowed += weight_bytes(*tensor);
  }
  check(made <= allowed,
        "it would add weights to the model, as when shared ones are copied; name the pass to allow it");
}

// A recorded range of floats holds for the value that it was recorded on, and for no other.
void move_ranges(const Op& root, const Rewriter& rewriter, const Outcome& outcome) {
  for (Tensor* tensor : rewriter.made_tensors()) {
    if (tensor->type != TensorType::FLOAT32) continue;
    const size_t place = std::find(outcome.values.begin(), outcome.values.end(), tensor) - outcome.values.begin();
    tensor->quantization = root.output(place) ? root.output(place)->quantization : nullptr;
  }
}

Pass restrained(Pass pass) {
  pass.rules = [name = pass.name, plain_rules = pass.rules] {
    std::vector<Rule> rules = plain_rules();
    const auto buffers = std::make_shared<BufferUsers>();
    for (Rule& rule : rules) {
      rule.rewrite = [name, buffers, rewrite = rule.rewrite](const Match& match, Rewriter& rewriter) {
        Outcome outcome = rewrite(match, rewriter);
        if (outcome.kind != Outcome::Kind::kReplace) return outcome;
        if (!rewriter.context.is_named(name)) {
          const std::vector<Op*> matched = match.ops();
          check_target(matched, rewriter);
          check_growth(matched, rewriter, *buffers);
        }
        move_ranges(match.root(), rewriter, outcome);
        return outcome;
      };
    }
    return rules;
  };
  return pass;
}

}  // namespace

RegisterRules::RegisterRules(Pass pass) : RegisterPass(restrained(std::move(pass))) {}

}  // namespace circleopt::algebra
