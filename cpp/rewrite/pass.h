// Passes, and their one registry: it gives each its flag, its Python name, its help and its line in the docs.
#pragma once

#include <map>

#include "rewrite/builder.h"
#include "rewrite/pass_options.h"
#include "rewrite/pattern.h"
#include "rewrite/report.h"
#include "rewrite/target.h"
#include "support/decline.h"

namespace circleopt {

struct Guard;
struct Pass;

// What one optimization asked for, and what it has to say.
struct Context {
  const Target* requested_target = nullptr;  // null: keep fused operators, and let saving lower them
  int level = 0;
  std::vector<std::string> named;     // the passes that the user named, as the registry spells them
  std::vector<std::string> excluded;  // passes that the level must not bring in
  OptionValues options;
  int64_t fuel = -1;  // changes that may still be made, to find the one that breaks a model; negative: no bound
  size_t change_count = 0;
  Report report;

  const Target& target() const { return requested_target ? *requested_target : default_target(Dialect::kCircle); }
  bool is_named(const Pass& pass) const;
  bool is_in_level(const Pass& pass) const;
  bool is_selected(const Pass& pass) const;  // by its name, by its own option, or by the level

  // For passes over the whole model; the driver does it for rules. `op` may be null.
  void changed(std::string_view pass, const Op* op, std::string message);
  void declined(std::string_view pass, const Op* op, std::string reason);
  void warn(std::string_view pass, const Op* op, std::string message);
};

// What a rule has done. A Tensor* converts to "the root's one output is now this".
struct Outcome {
  enum class Kind { kReplace, kEdited, kSkip };

  Outcome(Tensor* value) : values{value} {}
  Outcome(std::vector<Tensor*> values) : values(std::move(values)) {}  // for each output; null for one that is unused
  explicit Outcome(Kind kind) : kind(kind) {}
  Outcome saying(std::string what) && {
    message = std::move(what);
    return std::move(*this);
  }

  Kind kind = Kind::kReplace;
  std::vector<Tensor*> values;
  std::string message;
};

// The match is no candidate after all, so there is nothing to explain. A candidate that fails is declined instead.
inline Outcome skip() { return Outcome(Outcome::Kind::kSkip); }
inline Outcome edited() { return Outcome(Outcome::Kind::kEdited); }  // through Rewriter::replace

// A builder that inserts before the root. Nothing that a rule does takes effect unless it succeeds: if it skips or
// declines (support/decline.h), what it built is removed.
class Rewriter : public Builder {
 public:
  Rewriter(Op& root, const Pass& pass, Context& context);

  const Pass& pass;
  Context& context;

  // Beside the root's outputs, `old` too becomes `value`, which must be computed before the consumers of `old`.
  void replace(Tensor* old, Tensor* value) { replacements.emplace_back(old, value); }
  void warn(std::string message) { warnings.push_back(std::move(message)); }

  // One of the pass's guards applies here. That declines the rewrite, unless the user named the pass.
  void hold_back(const Guard& guard, const std::string& reason) const;

  std::vector<std::pair<Tensor*, Tensor*>> replacements;
  std::vector<std::string> warnings;
};

// A case in which a rewrite is right but may be unwanted. -O1 leaves it out, and naming the pass forces it.
struct Guard {
  // Why the rewrite that has just been built is held back, or nothing.
  using Check = std::function<std::string(const Match&, const Rewriter&)>;

  std::string_view condition;  // for the reference; it completes "-O1 alone holds back where ..."
  // The driver makes one check for each sweep over the model. If null, the rule calls Rewriter::hold_back itself.
  Check (*make_check)() = nullptr;
};

// The driver declines a replacement whose type, quantization or shape differs from the old value's, keeps the names
// of outputs, and removes the operators that fall dead. A rule never edits an operator or a constant: it makes new
// ones.
struct Rule {
  Pattern pattern;
  std::function<Outcome(const Match&, Rewriter&)> rewrite;
  bool may_retype = false;  // the replacement may differ in type and quantization
};

struct Pass {
  enum class Effect { kKeepsValues, kChangesValues, kChangesInterface, kChangesState };
  // kPrepare and kFinish run once. The stages between them repeat, in order, until none changes anything.
  enum class Stage { kPrepare, kRecognize, kUnroll, kSimplify, kFinish };

  std::string name;
  std::string help;  // one sentence
  bool in_o1 = false;
  Effect effect = Effect::kKeepsValues;
  Stage stage = Stage::kSimplify;
  int priority = 0;  // one of passes/priority.h
  std::vector<const Guard*> guards;
  bool new_intermediates = false;  // its rules compute other values on the way, which recorded float ranges do not fit
  std::vector<const OptionSpec*> options;
  std::vector<std::string> aliases;
  std::function<std::vector<Rule>()> rules;   // called only if the pass is selected
  std::function<void(Model&, Context&)> run;  // for what no rule can say; shapes are inferred again if it changed any
};

// At file scope: const RegisterPass kPass({.name = "fuse_rsqrt", .help = "...", .in_o1 = true, .rules = rules});
class RegisterPass {
 public:
  explicit RegisterPass(Pass pass);  // a name that is taken is an Error
  const Pass& operator*() const { return *pass_; }
  const Pass* operator->() const { return pass_.get(); }

 private:
  std::shared_ptr<const Pass> pass_;
};
void unregister_pass(std::string_view name);

std::vector<const Pass*> all_passes();                 // by name
const Pass& find_pass(std::string_view name);          // by name or alias, with - or _; an unknown one is an Error
const OptionSpec& find_option(std::string_view name);  // of any pass; an unknown one is an Error

}  // namespace circleopt
