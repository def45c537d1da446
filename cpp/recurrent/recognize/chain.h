// A layer with no loop around it: one streaming step, or a chain of unrolled steps with the same weights.
//
//   x0 -> cell -> h1        x0, x1, x2 -> layer -> sequence -> UNPACK -> h1, h2
//   x1, h1 -> cell -> h2    =>                  -> final state -> h3
//   x2, h2 -> cell -> h3
//
// 1. The first step is read, and then each next one, for as long as its weights and its mask's role are the same.
// 2. A step's input must not depend on an earlier step, since the layer takes all inputs at once. Operators that lie
//    among the steps and do not depend on them move in front of the layer.
// 3. The steps' results that anything but later steps reads are what the layer has to give.
#pragma once

#include <unordered_set>

#include "recurrent/recognize/found_layer.h"

namespace circleopt {

class Chain {
 public:
  // The longest chain whose first step ends at `end`, or nothing. A near miss is declined.
  static std::optional<Chain> starting_at(Op& end);

  const Cell& cell() const { return cell_; }
  int64_t steps() const { return std::ssize(inputs_); }
  int64_t batch() const { return row_count(Region::whole(ends_[0])); }
  const std::vector<Tensor*>& ends() const { return ends_; }  // each step's new hidden state, before any mask
  bool is_masked() const { return !masks_.empty(); }
  bool is_backward() const;  // its steps take the rows of one tensor from the last to the first

  // Keras computes a step before a masked loop, only to make zeros of its shape.
  bool is_only_for_its_shape() const;
  // What the model needs of the layer. Declines if the layer cannot give it.
  Needs needs() const;
  // The rewriter's root is the first step's end.
  void replace(Rewriter& rewriter, const EmitLayer& emit) const;

 private:
  // A tensor that the layer can stand for.
  struct Result {
    Tensor* tensor;
    int64_t step;
    Meaning meaning = {};
    bool is_memory = false;
  };

  explicit Chain(Cell first);
  bool is_layer();
  Spelling spelling() const;
  void extend(AffineTracer& tracer);
  bool add_step(const Cell& step);
  std::vector<Result> masked_results(const Cell& step, Tensor*& mask) const;
  Meaning meaning_of(Tensor* otherwise, const Cell& step, bool is_memory) const;
  void advance_to(const Op* op);
  std::vector<Result> needed_results() const;
  Tensor* initial(Builder& builder, const Region& state, const Floats& folded) const;

  Cell cell_;  // the first step, with the gates of a later one where its own were folded away
  std::vector<Region> inputs_, masks_;
  std::vector<Tensor*> ends_;
  std::vector<Result> results_;
  size_t latest_ = 0;  // where those of the latest step begin

  Op* first_;   // the earliest operator that computes a result
  Op* cursor_;  // the operators up to this one are in one of these lists
  std::vector<Op*> dependent_, independent_;
  std::unordered_set<const Op*> is_dependent_;
  bool state_waits_ = false;
};

}  // namespace circleopt
