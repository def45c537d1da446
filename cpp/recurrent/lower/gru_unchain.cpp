// A chain of GRUs, as -O1 and onert-micro have them, becomes one GRU again, so that TFLite projects its input once.
//
//   SLICE(x, 0) -> GRU(h) -> y0;  SLICE(x, 1) -> GRU(y0) -> y1;  CONCATENATION(y0, y1) -> y   =>   x -> GRU(h) -> y
#include <algorithm>

#include "ops/tensor/slicing.h"
#include "recurrent/lower/circle_gru.h"
#include "rewrite/views.h"

namespace circleopt {
namespace {

bool joins_rows(const Op* op) {
  return op && op->code == OpCode::CONCATENATION && op->is_checked && op->int_option("axis") == 0 &&
         op->activation() == Activation::NONE;
}

bool is_inner_join(const Tensor& part) {
  return joins_rows(part.producer()) && part.has_one_use() && joins_rows(part.uses()[0].op);
}

// The GRUs whose results a tree of concatenations joins, if they differ only in their inputs and states.
std::vector<const Op*> links_of(const Op& join) {
  std::vector<const Op*> links;
  for (std::vector<Tensor*> todo(join.inputs().rbegin(), join.inputs().rend()); !todo.empty();) {
    const Tensor* part = todo.back();
    todo.pop_back();
    const Op* op = part->producer();
    if (is_inner_join(*part)) {
      todo.insert(todo.end(), op->inputs().rbegin(), op->inputs().rend());
      continue;
    }
    if (!op || op->code != OpCode::GRU || !op->is_checked || op->int_option("return_sequences")) return {};
    const Op* first = links.empty() ? op : links[0];
    const Tensor* x = op->input(0);
    if (!x->has_static_shape() || x->shape[1] != 1 || x->shape != first->input(0)->shape ||
        !std::equal(op->inputs().begin() + 1, op->inputs().end() - 1, first->inputs().begin() + 1))
      return {};
    links.push_back(op);
  }
  return links;
}

// Chains that earlier releases wrote pass each state on without a RESHAPE.
bool continues(const Op& link, const Op& earlier) {
  const Tensor* state = link.input(5);
  const Op* producer = state->producer();
  return (producer && producer->code == OpCode::RESHAPE ? producer->input(0) : state) == earlier.output();
}

// The parts side by side: the tensor that they were cut from, if they were.
Tensor* rejoined(Builder& builder, const std::vector<Tensor*>& parts, size_t axis) {
  Shape shape = parts[0]->shape;
  shape[axis] = static_cast<int64_t>(parts.size());
  Tensor* whole = parts[0]->producer() ? parts[0]->producer()->input(0) : nullptr;
  for (size_t i = 0; whole && i < parts.size(); ++i) {
    const Op* cut = parts[i]->producer();
    const auto slicing = cut && cut->code == OpCode::SLICE && cut->input(0) == whole ? slicing_of(*cut) : std::nullopt;
    if (!slicing || whole->shape != shape || slicing->axes[axis].begin != static_cast<int64_t>(i)) whole = nullptr;
  }
  return whole ? whole : folded(builder, builder.concat(parts, static_cast<int64_t>(axis)));
}

Outcome unchain(const Match& match, Rewriter& rewriter) {
  const Op& join = match.root();
  if (!joins_rows(&join) || is_inner_join(*join.output())) return skip();
  const std::vector<const Op*> links = links_of(join);
  if (links.size() < 2) return skip();
  const Shape& input = links[0]->input(0)->shape;
  const int64_t units = links[0]->output()->shape[2];
  if (units < 0) return skip();

  // Link i goes on from link i - batch.
  size_t batch = 1;
  while (batch < links.size() && !continues(*links[batch], *links[0])) ++batch;
  const bool is_sequence = batch < links.size();
  if (links.size() % batch != 0 || (is_sequence && input[0] != 1)) return skip();
  std::vector<Tensor*> inputs, states;
  for (size_t i = 0; i < links.size(); ++i) {
    inputs.push_back(links[i]->input(0));
    if (i < batch) states.push_back(reshaped(rewriter, links[i]->input(5), {1, units}));
    if (i >= batch && !continues(*links[i], *links[i - batch])) return skip();
  }
  std::vector<Tensor*> operands = links[0]->inputs();
  operands.front() = rewriter.reshape(rejoined(rewriter, inputs, is_sequence ? 0 : 1),
                                      {kUnknown, static_cast<int64_t>(batch), input[2]});
  operands.back() = rejoined(rewriter, states, 0);
  Tensor* all = rewriter.copy(*links[0], operands, {{"return_sequences", is_sequence}})->output();
  return Outcome(rewriter.reshape(all, join.output()->shape)).saying(text("one GRU in place of ", links.size()));
}

}  // namespace

std::vector<Rule> gru_unchain_rules() { return {{pattern::op(OpCode::CONCATENATION), unchain}}; }

}  // namespace circleopt
