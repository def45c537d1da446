// A loop that runs one or several cells over a sequence, and how layers take its place.
//
//   x, h0 -> WHILE(t, h, ys: x[t], h -> cell -> h', ys[t] = h') -> ys, h    =>    x, h0 -> layer -> ys, h
//
// analysis/loop.h gives each operand of the loop a role. The carried operands that a cell explains are its states.
// Then each result of the loop that the model uses must be shown to be a result of one of the cells; whatever else
// the loop computes does not matter.
#pragma once

#include "analysis/loop.h"
#include "recurrent/recognize/found_layer.h"

namespace circleopt {

// A cell of a loop's body.
struct ScannedCell {
  Cell cell;
  size_t hidden;                      // the operand that carries the state
  std::optional<size_t> memory = {};  // and an LSTM's cell state
  Tensor* mask = nullptr;             // in the body
  // Where its input is a matmul of the whole sequence before the loop, how the body reads that.
  std::optional<ScannedRead> projection = {};
};

// The cells that the carried operands belong to. `reason` gets why the first of the others belongs to none.
std::vector<ScannedCell> find_cells(const Loop& loop, std::string& reason);

// Each step of `read` is whole rows of its FLOAT32 sequence.
bool steps_along_rows(const ScannedRead& read, const Tensor& step);
Shape leading_dims(const Tensor& tensor);

class Scan {
 public:
  // Declines, with a reason for the user, unless every result that is used is proved.
  explicit Scan(const Op& op);

  struct Layer : ScannedCell {
    std::optional<ScannedRead> read = {};  // of its input, unless that is the output of
    const Layer* feeder = nullptr;         // another cell of the loop
    std::optional<ScannedRead> mask_read = {};
    int64_t batch = kUnknown;
    Needs needs = {};
  };

  int64_t steps() const { return loop_.trips(); }
  const std::vector<const Layer*>& layers() const { return needed_; }  // each after its feeder
  void replace(Rewriter& rewriter, const EmitLayer& emit) const;

 private:
  // What a value of the body is.
  struct Source {
    Layer* layer;
    Meaning meaning = {};
    bool is_memory = false;
  };

  struct Result {
    enum class Part { kSequence, kReversedSequence, kLastRow, kFinalState, kFinalCell };
    Tensor* tensor;
    const Layer* layer;
    Part part;
    Shape shape;
  };

  std::optional<Source> source_of(const Region& value);
  Meaning meaning_of(const Layer& layer, const Region& value, Tensor* otherwise) const;
  std::optional<size_t> operand_of(const Tensor* input) const;

  void connect(Layer& layer);
  void connect_input(Layer& layer);
  int64_t checked_batch(const ScannedRead& read, bool has_columns, std::string_view role) const;
  void connect_result(size_t operand);
  void connect_stacked(size_t operand, const Source& source, Tensor* stacked, const Shape& step_shape);
  void connect_last(const Source& source, Tensor* result, const Shape& shape);

  Tensor* steps_of(Builder& builder, Tensor* sequence, const ScannedRead& read) const;
  Tensor* input_of(Builder& builder, const Layer& layer) const;

  Loop loop_;
  std::string reason_;  // why a carried operand belongs to no cell
  std::vector<Layer> layers_;
  std::vector<const Layer*> needed_;
  std::vector<Result> results_;
};

}  // namespace circleopt
