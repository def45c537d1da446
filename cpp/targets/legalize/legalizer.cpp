#include "targets/legalize/legalizer.h"

#include <algorithm>
#include <utility>

#include "analysis/shapes.h"
#include "ir/verify.h"
#include "rewrite/driver.h"

namespace circleopt {

// Fuel bounds the passes, never the lowering: its result must run.
Legalizer::Legalizer(Model& model, Context& context)
    : model(model),
      context(context),
      target(context.target()),
      fuel_(std::exchange(context.fuel, -1)),
      first_event_(context.report.events.size()) {}

Legalizer::~Legalizer() { context.fuel = fuel_; }

bool Legalizer::run(const Pass& pass) { return run_passes(model, {&pass}, context); }

bool Legalizer::run(const Pass& pass, const OpTest& applies) {
  Pass narrowed = pass;
  narrowed.rules = [&] {
    std::vector<Rule> rules = pass.rules();
    for (Rule& rule : rules)
      rule.rewrite = [rewrite = rule.rewrite, &applies](const Match& match, Rewriter& rewriter) {
        return applies(match.root()) ? rewrite(match, rewriter) : skip();
      };
    return rules;
  };
  return run(narrowed);
}

bool Legalizer::run_rules(std::function<std::vector<Rule>()> rules) {
  return run({.name = kLoweringName, .rules = std::move(rules)});
}

std::vector<const Op*> Legalizer::ops_where(const OpTest& holds) const {
  std::vector<const Op*> found;
  for (const Graph* graph : reachable_graphs(model.entry_graphs()))
    for (const Op* op = graph->first(); op; op = op->next())
      if (holds(*op)) found.push_back(op);
  return found;
}

// Why the last attempt to lower `op` came to nothing.
std::string Legalizer::reason_for(Op& op) const {
  if (!op.is_checked) return infer_op(op);
  if (op.code == OpCode::VAR_HANDLE && !target.has_kernel(op.code))
    return "--target tflite-micro keeps state between calls; or convert the model without stateful=True, and --stream "
           "passes the state in and out";
  const std::vector<Event>& events = context.report.events;
  for (size_t i = events.size(); i-- > first_event_;) {
    const Event& e = events[i];
    if (e.kind == Event::Kind::kDeclined && e.op == op.name() && op.output() &&
        e.tensor == printable(op.output()->name))
      return op.code == OpCode::WHILE ? text(e.pass, " declined it because ", e.message) : e.message;
  }
  return "";
}

void Legalizer::refuse(const std::vector<Obstacle>& obstacles) const {
  constexpr size_t kMaxDetailed = 8;  // the rest are only named
  if (obstacles.empty()) return;
  std::string list;
  for (size_t i = 0; i < obstacles.size(); ++i) {
    const Obstacle& obstacle = obstacles[i];
    list += text(i ? "; " : "", obstacle.what);
    if (!obstacle.first || i >= kMaxDetailed) continue;
    const std::string reason = reason_for(*obstacle.first);
    list += text(" (", obstacle.first->describe(), obstacle.count > 1 ? text(" and ", obstacle.count - 1, " more") : "",
                 reason.empty() ? "" : ": ", reason, ")");
  }
  throw TargetError(target, list);
}

void Legalizer::forget_declines() {
  std::vector<Event>& events = context.report.events;
  const auto is_declined = [](const Event& event) { return event.kind == Event::Kind::kDeclined; };
  events.erase(std::remove_if(events.begin() + first_event_, events.end(), is_declined), events.end());
}

void lower_to_target(Model& model, Context& context) {
  Legalizer legalizer(model, context);
  for (const auto& step : context.target().lowering) step(legalizer);
}

void finish_for_target(Model& model, Context& context) {
  Legalizer legalizer(model, context);
  for (const auto& step : context.target().finishing) step(legalizer);
}

void refuse_unknown_dimensions(Legalizer& legalizer) {
  legalizer.refuse(unknown_dimensions(legalizer.model, legalizer.target));
}

void refuse_what_remains(Legalizer& legalizer) { legalizer.refuse(find_obstacles(legalizer.model, legalizer.target)); }

}  // namespace circleopt
