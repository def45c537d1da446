// What a WHILE loop does: how often it runs, and the role of each of its operands.
#pragma once

#include "ir/model.h"

namespace circleopt {

// first, first + stride, ...: the values of an index from one iteration to the next.
struct Progression {
  int64_t first = 0, stride = 0;
  int64_t at(int64_t iteration) const { return first + stride * iteration; }
  bool operator==(const Progression&) const = default;
};

struct Role {
  enum class Kind {
    kInvariant,    // returned as it came
    kCounter,      // `index`
    kStacked,      // only written to: its row at `index` becomes `value`
    kOverwritten,  // never read: it becomes `value`
    kCarried,      // any other state: it becomes `value`
  };
  Kind kind = Kind::kCarried;
  Progression index;
  Tensor* value = nullptr;  // in the body. A stacked tensor's has a leading 1; a stacked list's does not
};

// A value of the body that is one entry, along `axis`, of an invariant sequence.
struct ScannedRead {
  size_t operand;
  Tensor* sequence;  // outside the loop
  size_t axis;
  Progression index;
};

// It studies copies of the condition and the body, in which constant operands are constants and shapes are those of
// this call. A loop whose trip count cannot be proved is an Error that says why.
class Loop {
 public:
  explicit Loop(const Op& op);
  Loop(const Loop&) = delete;

  const Op& op() const { return op_; }
  Graph& body() const { return *body_.graph; }
  const std::vector<Role>& roles() const { return roles_; }  // by operand
  int64_t trips() const { return trips_; }                   // a number, or the symbol of a dimension
  std::optional<ScannedRead> scanned_read(const Tensor* tensor) const;

 private:
  struct Copy {
    explicit Copy(const Graph& original);
    ~Copy();
    Graph* graph;
  };

  void specialize(Graph& graph) const;
  void settle_shapes();
  void bypass_no_op_guards();
  Tensor* always_chosen(const Op& op) const;
  std::optional<bool> always_less(const Tensor* a, const Tensor* b, bool or_equal) const;
  Role role_of(size_t operand) const;
  std::optional<Role> as_stacked(size_t operand) const;
  std::optional<Progression> progression(const Graph& graph, const Tensor* tensor, size_t element = 0) const;
  int64_t trips_allowed(const Tensor* condition, int depth) const;

  const Op& op_;
  Copy condition_, body_;
  std::vector<Role> roles_;
  int64_t trips_ = 0;
};

// `tensor`, or what it is a plain copy of, through casts and reshapes that change nothing.
Tensor* skip_copies(Tensor* tensor);

// The length of a sequence or a new tensor list: a number, a symbol, or kUnknown.
int64_t length_of(const Tensor* sequence);

}  // namespace circleopt
