// Passes, and their one registry: it gives each its flag, its Python name, its help and its line in the docs.
#pragma once

#include <map>

#include "rewrite/builder.h"
#include "rewrite/pattern.h"
#include "rewrite/report.h"

namespace circleopt {

enum class Target { kCircle, kOnertMicro, kTflite, kTfliteMicro };
std::string_view name_of(Target target);
Target parse_target(std::string_view name);

struct Pass;

// What one optimization asked for, and what it has to say.
struct Context {
  std::optional<Target> target;  // none: keep fused operators, and let saving lower them
  int level = 0;
  std::vector<std::string> named;              // the passes that the user named, as the registry spells them
  std::map<std::string, std::string> options;  // values of Parameters
  std::vector<std::string> excluded;           // passes that the level must not bring in
  int64_t fuel = -1;  // changes that may still be made, to find the one that breaks a model; negative: no bound
  Report report;

  bool is_named(std::string_view pass) const;  // and not just brought in by the level
  bool targets_tflite() const { return target == Target::kTflite || target == Target::kTfliteMicro; }
  std::string option(std::string_view name) const;  // the value given, else the Parameter's default
  int64_t int_option(std::string_view name) const;

  // For passes over the whole model; the driver does it for rules. `op` may be null.
  void changed(std::string_view pass, const Op* op, std::string message);
  void declined(std::string_view pass, const Op* op, std::string reason);
  void warn(std::string_view pass, const Op* op, std::string message);
};

// What a rule decides. A Tensor* converts to "the root's one output is now this".
struct Outcome {
  enum class Kind { kReplace, kEdited, kDecline, kSkip };

  Outcome(Tensor* value) : values{value} {}
  Outcome(std::vector<Tensor*> values) : values(std::move(values)) {}  // for each output; null for one that is unused
  explicit Outcome(Kind kind, std::string message = "") : kind(kind), message(std::move(message)) {}
  Outcome saying(std::string what) && { return message = std::move(what), std::move(*this); }

  Kind kind = Kind::kReplace;
  std::vector<Tensor*> values;
  std::string message;
};

// A candidate that cannot be proved. The reason completes "declined because ...", in a user's words.
template <class... Parts>
Outcome decline(const Parts&... reason) {
  return Outcome(Outcome::Kind::kDecline, text(reason...));
}
inline Outcome skip() { return Outcome(Outcome::Kind::kSkip); }      // no candidate after all
inline Outcome edited() { return Outcome(Outcome::Kind::kEdited); }  // through Rewriter::replace

// A builder that inserts before the root. Nothing that a rule does takes effect unless it succeeds: if it declines, or
// throws an Error (whose message is then the reason), what it built is removed.
class Rewriter : public Builder {
 public:
  Rewriter(Op& root, Context& context);

  Context& context;

  // Beside the root's outputs, `old` too becomes `value`, which must be computed before the users of `old`.
  void replace(Tensor* old, Tensor* value) { replacements.emplace_back(old, value); }
  void warn(std::string message) { warnings.push_back(std::move(message)); }

  std::vector<std::pair<Tensor*, Tensor*>> replacements;
  std::vector<std::string> warnings;
};

// The driver declines a replacement whose type, quantization or shape differs from the old value's, keeps the names
// of outputs, and removes the operators that fall dead. A rule never edits an operator or a constant: it makes new
// ones.
struct Rule {
  Pattern pattern;
  std::function<Outcome(const Match&, Rewriter&)> rewrite;
  bool may_retype = false;  // the replacement may differ in type and quantization
};

// A value on the command line and in `options`. One named like its pass is the flag's own value, and selects the pass.
struct Parameter {
  std::string name, value_name, default_value, help;
  bool repeats = false;  // the values are joined by newlines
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
  int priority = 0;  // within a stage, higher goes first; then by name
  std::vector<Parameter> parameters;
  std::vector<std::string> aliases;
  std::function<std::vector<Rule>()> rules;   // called only if the pass is selected
  std::function<void(Model&, Context&)> run;  // for what no rule can say; shapes are inferred again if it changed any
};

// At file scope: const RegisterPass kPass({.name = "fuse_rsqrt", .help = "...", .in_o1 = true, .rules = rules});
struct RegisterPass {
  explicit RegisterPass(Pass pass);  // a name that is taken is an Error
};
void unregister_pass(std::string_view name);

std::vector<const Pass*> all_passes();         // by name
const Pass& find_pass(std::string_view name);  // by name or alias, with - or _; an unknown one is an Error

}  // namespace circleopt
