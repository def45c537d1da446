#include "targets/targets.h"

#include <algorithm>
#include <utility>

#include "analysis/shapes.h"
#include "ir/verify.h"
#include "passes/simplify/folding.h"
#include "rewrite/driver.h"
#include "targets/legalize/rules.h"
#include "targets/obstacles.h"

namespace circleopt {
namespace {

// The report's names for what lowering does. Neither is a flag.
constexpr char kLowering[] = "target", kRespelling[] = "target_respelling";
constexpr std::string_view kFuseGru = "fuse_gru";
constexpr size_t kMaxListed = 8;

using OpTest = std::function<bool(const Op&)>;

class Lowerer {
 public:
  // Fuel bounds the passes, never the lowering: its result must run.
  Lowerer(Model& model, Context& context)
      : model_(model),
        context_(context),
        target_(context.target.value_or(Target::kCircle)),
        fuel_(std::exchange(context.fuel, -1)),
        first_event_(context.report.events.size()) {}
  ~Lowerer() { context_.fuel = fuel_; }

  void run() {
    switch (target_) {
      case Target::kCircle:
        return for_circle();
      case Target::kTflite:
        return for_tflite();
      default:
        return for_microcontroller();
    }
  }

 private:
  void for_circle() {
    const auto is_wrong = [](const Op& op) { return !gru_fault_in_one(op).empty(); };
    if (context_.level >= 1 && !context_.is_named("fuse_gru") && !ops_where(is_wrong).empty())
      apply({.name = kLowering, .rules = gru_chain_rules});
    for (const Op* op : ops_where(is_wrong))
      context_.warn(kLowering, op,
                    text("ONE's kernels get this wrong, with no error, because the ", gru_fault_in_one(*op),
                         "; --target onert-micro gives GRUs that they compute rightly"));
  }

  void for_tflite() {
    if (!find_obstacles(model_, target_).empty()) {
      apply({.name = kLowering, .rules = gru_unchain_rules});
      apply({.name = kLowering, .rules = gru_to_builtins_rules});
      apply({.name = kLowering, .rules = decomposition_rules});
      refuse(find_obstacles(model_, target_));
    }
    const auto is_list = [](const Op& op) { return is_flex(op) && op.custom_code.starts_with("FlexTensorList"); };
    if (const auto lists = ops_where(is_list); !lists.empty())
      context_.warn(kLowering, lists[0],
                    text("LiteRT runs tensor lists only with the Flex delegate",
                         context_.is_named("lower_tensor_list") ? "" : "; --lower_tensor_list makes them builtins"));
  }

  void for_microcontroller() {
    refuse(unknown_dimensions(model_, target_));
    if (target_ == Target::kTfliteMicro && model_.entry_graphs().size() > 1)
      context_.warn(kLowering, nullptr,
                    "TFLite Micro runs subgraph 0 alone, and may crash on a model that has other signatures; "
                    "in Python, model.main.extract() gives one without them");
    if (find_obstacles(model_, target_).empty()) return;
    apply(find_pass("remove_unread_variables"));
    const auto cannot_run = [target = target_](const Op& op) { return !obstacle_of(op, target).empty(); };
    rewrite_for_microcontroller(cannot_run);
    // What cannot be respelt in a loop, such as a write at its counter, may be gone once that is unrolled.
    const auto holds_obstacle = [&](const Op& op) {
      for (const Graph* graph : reachable_graphs(op.callees))
        for (const Op* inner = graph->first(); inner; inner = inner->next())
          if (cannot_run(*inner)) return true;
      return false;
    };
    if (!ops_where([&](const Op& op) { return op.code == OpCode::WHILE && holds_obstacle(op); }).empty())
      rewrite_for_microcontroller(holds_obstacle);
    refuse(find_obstacles(model_, target_));
    // All that was tried and declined was achieved in another way.
    std::vector<Event>& events = context_.report.events;
    const auto is_declined = [](const Event& event) { return event.kind == Event::Kind::kDeclined; };
    events.erase(std::remove_if(events.begin() + first_event_, events.end(), is_declined), events.end());
  }

  void rewrite_for_microcontroller(const OpTest& loop_must_go) {
    // The steps of a loop that was no GRU as a whole may each be one, and a second run should not find them.
    if (remove_loops(loop_must_go) && context_.level >= 1 &&
        !std::count(context_.excluded.begin(), context_.excluded.end(), kFuseGru))
      apply(find_pass(kFuseGru));
    if (target_ == Target::kTfliteMicro) apply({.name = kLowering, .rules = gru_unchain_rules});
    const Pass gru = {.name = kLowering,
                      .rules = target_ == Target::kOnertMicro ? gru_chain_rules : gru_to_builtins_rules};
    const Pass decompositions = {.name = kLowering, .rules = decomposition_rules};
    const Pass respellings = {.name = kRespelling, .rules = respelling_rules};
    if (apply_rules(model_, {&gru, &respellings, &decompositions}, context_)) infer_shapes(model_);
  }

  // Each round may make the length of a later or an inner loop known. Returns whether it removed any.
  bool remove_loops(const OpTest& must_go) {
    const auto is_in_the_way = [&](const Op& op) { return op.code == OpCode::WHILE && must_go(op); };
    const Pass weights = {.name = kRespelling, .rules = [] { return std::vector{rule_folding_what_cannot_run()}; }};
    for (bool removed = false;; removed = true) {
      fold_constants(model_, context_);
      apply(weights);  // before a loop's steps repeat them
      if (ops_where(is_in_the_way).empty()) return removed;
      if (!apply(only_where(kFuseGru, is_in_the_way)) && !apply(only_where("unroll_while", is_in_the_way)))
        return removed;
    }
  }

  static Pass only_where(std::string_view name, OpTest applies) {
    Pass pass = find_pass(name);
    pass.rules = [make = pass.rules, applies] {
      std::vector<Rule> rules = make();
      for (Rule& rule : rules)
        rule.rewrite = [rewrite = rule.rewrite, applies](const Match& match, Rewriter& rewriter) {
          return applies(match.root()) ? rewrite(match, rewriter) : skip();
        };
      return rules;
    };
    return pass;
  }

  bool apply(const Pass& pass) {
    const std::vector<Event>& events = context_.report.events;
    const size_t first = events.size();
    if (pass.run) pass.run(model_, context_);
    const auto is_change = [](const Event& event) { return event.kind == Event::Kind::kChanged; };
    const bool changed = std::any_of(events.begin() + first, events.end(), is_change);
    if (changed) infer_shapes(model_);
    if (!apply_rules(model_, {&pass}, context_)) return changed;
    infer_shapes(model_);
    return true;
  }

  std::vector<const Op*> ops_where(const OpTest& holds) const {
    std::vector<const Op*> found;
    for (const Graph* graph : reachable_graphs(model_.entry_graphs()))
      for (const Op* op = graph->first(); op; op = op->next())
        if (holds(*op)) found.push_back(op);
    return found;
  }

  // Why the last attempt to lower `op` came to nothing.
  std::string reason_for(Op& op) const {
    if (!op.is_checked) return infer_op(op);
    const std::vector<Event>& events = context_.report.events;
    for (size_t i = events.size(); i-- > first_event_;) {
      const Event& e = events[i];
      if (e.kind == Event::Kind::kDeclined && e.op == op.name() && op.output() &&
          e.tensor == printable(op.output()->name))
        return op.code == OpCode::WHILE ? text(e.pass, " declined it because ", e.message) : e.message;
    }
    return "";
  }

  void refuse(const std::vector<Obstacle>& obstacles) const {
    if (obstacles.empty()) return;
    std::string list;
    for (size_t i = 0; i < std::min(obstacles.size(), kMaxListed); ++i) {
      const Obstacle& obstacle = obstacles[i];
      list += text(i ? "; " : "", obstacle.what);
      if (!obstacle.first) continue;
      const std::string reason = reason_for(*obstacle.first);
      list +=
          text(" (", obstacle.first->describe(), obstacle.count > 1 ? text(" and ", obstacle.count - 1, " more") : "",
               reason.empty() ? "" : ": ", reason, ")");
    }
    if (obstacles.size() > kMaxListed) list += text("; and ", obstacles.size() - kMaxListed, " more kinds");
    fail("the target ", name_of(target_), " cannot run this model: ", list);
  }

  Model& model_;
  Context& context_;
  const Target target_;
  const int64_t fuel_;
  const size_t first_event_;
};

}  // namespace

void lower_to_target(Model& model, Context& context) { Lowerer(model, context).run(); }

}  // namespace circleopt
