// A loop that runs a cell over a sequence, and how a fused operator takes its place.
#pragma once

#include "analysis/loop.h"
#include "recurrent/recognize/cell.h"
#include "rewrite/pass.h"

namespace circleopt {

// The constructors throw an Error that tells the user why the loop is not what they look for.
class Scan {
 public:
  int64_t steps() const { return loop_.trips(); }
  int64_t batch() const { return batch_; }
  bool needs_sequence() const;  // more than the last step's result is used
  Tensor* initial_state() const { return loop_.op().input(state_); }

  Tensor* input(Builder& builder) const;  // [steps, batch, features]
  // `fused` is [steps, batch, units], or only the last of them.
  void replace_results(Rewriter& rewriter, Tensor* fused) const;

 protected:
  explicit Scan(const Op& op);
  std::vector<size_t> states() const;  // the carried operands
  // Calls `read` on the body alone; failing that, with the products before the loop that its input may have passed.
  void read_cell(const std::function<void()>& read);
  // Proves the rest, once the cell is known: `input` is scanned, and every result that is used can be given.
  void connect(const Region& input, size_t state);

  Loop loop_;
  Follower follower_{/*composes=*/true};

 private:
  struct Result {
    Tensor* tensor;
    bool is_sequence;
    Shape step_shape;  // of one step, as the body has it
    bool reversed = false;
  };

  std::optional<AffineMap> follow_projection(const Region& region);
  Tensor* unprojected(Builder& builder) const;
  void connect_result(size_t operand);
  void connect_stacked(size_t operand, Tensor* stacked, Shape step_shape);

  ScannedRead read_;
  Region input_;  // in the body; or, if the sequence is projected, what it is projected from
  bool is_projected_ = false;
  size_t state_ = 0;
  int64_t batch_ = kUnknown;
  std::vector<Result> results_;
};

struct GruScan : Scan {
  explicit GruScan(const Op& op);
  GruCell cell;
};

struct LstmScan : Scan {
  explicit LstmScan(const Op& op);
  LstmCell cell;
  Tensor* initial_cell_state = nullptr;
};

// The last step of a [steps, batch, units] sequence, as [1, batch, units].
Tensor* last_step(Builder& builder, Tensor* sequence);

}  // namespace circleopt
