// Patterns: values shaped like the expressions that they match.
//
//   op(MUL, {op(ADD, {any("x"), constant("bias")}).as("sum"), scalar(0.5f)})
//
// A name that stands twice means the same tensor again. The operands of commutative operators match in either order.
#pragma once

#include <functional>

#include "ir/op.h"

namespace circleopt {

// A match is declined, with the reason, if one of its operators has a fused activation or quantized operands, or if a
// result inside it is also used outside it, unless that operator's pattern allows it.
struct Pattern {
  enum class Kind { kTensor, kOp, kEither };
  Kind kind = Kind::kTensor;
  std::string name;
  std::vector<OpCode> codes;  // empty: any operator
  std::string custom_code;
  std::vector<Pattern> operands;  // or the alternatives. Further operands of the operator are not looked at
  std::function<bool(const Tensor&)> test;
  bool may_be_absent = false, allows_activation = false, allows_quantized = false, allows_sharing = false;
  bool allows_unchecked = false;  // for a rewrite that does not rely on ranks, such as READ_VARIABLE's

  Pattern as(std::string capture) const;                          // captures the tensor, and so its operator
  Pattern where(std::function<bool(const Tensor&)> holds) const;  // if it does not hold, this is no candidate
  Pattern or_absent() const;
  Pattern with_activation() const;  // the rewrite takes care of it
  Pattern with_quantized() const;
  Pattern shared() const;  // the operator stays for its other users
};

namespace pattern {

Pattern any(std::string name = "");
Pattern constant(std::string name = "");           // Tensor::is_constant, or integers that inference knows in full
Pattern float_constant(std::string name = "");     // FLOAT32
Pattern scalar(float value, float tolerance = 0);  // a FLOAT32 constant of any shape, all of that value
Pattern op(OpCode code, std::vector<Pattern> operands = {});
Pattern op_among(std::vector<OpCode> codes, std::vector<Pattern> operands = {});
Pattern custom(std::string code, std::vector<Pattern> operands = {});
Pattern either(std::vector<Pattern> alternatives);  // the first that leads to a rewrite

}  // namespace pattern

class Match {
 public:
  Op& root() const { return *ops_.front().op; }
  Tensor* operator[](std::string_view name) const;  // null if absent, or not in the alternative that matched
  Op* op(std::string_view name) const;              // its producer, or null
  std::vector<Op*> ops() const;                     // the root first
  const std::vector<std::pair<std::string_view, Tensor*>>& captures() const { return captures_; }

  // Why the framework declines this match, or nothing.
  std::string obstacle() const;

 private:
  friend class Matcher;
  struct Matched {
    Op* op;
    const Pattern* pattern;
  };
  std::vector<Matched> ops_;
  std::vector<std::pair<std::string_view, Tensor*>> captures_;
};

// Offers each way in which `pattern` matches at `root` to `accept`, until that returns true. Only operators that
// inference has checked match, so their operands have the ranks and types that their rules demand.
bool find_match(const Pattern& pattern, Op& root, const std::function<bool(const Match&)>& accept);

bool is_commutative(OpCode code);

}  // namespace circleopt
