#include "rewrite/pass.h"

#include <algorithm>

namespace circleopt {
namespace {

using Registry = std::map<std::string, std::shared_ptr<const Pass>, std::less<>>;

Registry& registry() {
  static auto& passes = *new Registry;  // never freed: passes may hold Python objects
  return passes;
}

bool lists(const std::vector<std::string>& names, std::string_view name) {
  return std::count(names.begin(), names.end(), name);
}

const Pass* lookup(std::string_view name) {
  if (const auto found = registry().find(name); found != registry().end()) return found->second.get();
  for (const auto& entry : registry())
    if (lists(entry.second->aliases, name)) return entry.second.get();
  return nullptr;
}

void record(Report& report, Event::Kind kind, std::string_view pass, const Op* op, std::string message) {
  Event& event = report.events.emplace_back(Event{kind, std::string(pass)});
  event.message = std::move(message);
  if (!op) return;
  event.op = op->name();
  event.tensor = op->output() ? printable(op->output()->name) : "";
  event.subgraph = printable(op->graph().name);
  event.is_loop = op->code == OpCode::WHILE;
}

}  // namespace

bool Context::is_named(const Pass& pass) const {
  const auto selects = [&](const OptionSpec* option) { return option->name == pass.name && options.is_given(*option); };
  return lists(named, pass.name) || std::any_of(pass.options.begin(), pass.options.end(), selects);
}

bool Context::is_in_level(const Pass& pass) const { return level >= 1 && pass.in_o1 && !lists(excluded, pass.name); }

bool Context::is_selected(const Pass& pass) const { return is_named(pass) || is_in_level(pass); }

void Context::changed(std::string_view pass, const Op* op, std::string message) {
  ++change_count;
  if (fuel > 0) --fuel;
  record(report, Event::Kind::kChanged, pass, op, std::move(message));
}

void Context::declined(std::string_view pass, const Op* op, std::string reason) {
  record(report, Event::Kind::kDeclined, pass, op, std::move(reason));
}

void Context::warn(std::string_view pass, const Op* op, std::string message) {
  record(report, Event::Kind::kWarning, pass, op, std::move(message));
}

Rewriter::Rewriter(Op& root, const Pass& pass, Context& context)
    : Builder(root.graph(), &root, root.output() ? root.output()->name : ""), pass(pass), context(context) {}

void Rewriter::hold_back(const Guard& guard, const std::string& reason) const {
  check(std::count(pass.guards.begin(), pass.guards.end(), &guard), "it does not list its guard: ", guard.condition);
  require(context.is_named(pass), reason, "; naming --", pass.name, " forces it");
}

RegisterPass::RegisterPass(Pass pass) : pass_(std::make_shared<const Pass>(std::move(pass))) {
  check(!lookup(pass_->name), "there is already a pass ", quote(pass_->name));
  registry().emplace(pass_->name, pass_);
}

void unregister_pass(std::string_view name) { registry().erase(std::string(find_pass(name).name)); }

std::vector<const Pass*> all_passes() {
  std::vector<const Pass*> passes;
  for (const auto& entry : registry()) passes.push_back(entry.second.get());
  return passes;
}

const Pass& find_pass(std::string_view name) {
  std::string spelled(name);
  std::replace(spelled.begin(), spelled.end(), '-', '_');
  if (const Pass* pass = lookup(spelled)) return *pass;
  std::vector<std::string> names;
  for (const auto& entry : registry()) names.push_back(entry.first);
  fail("there is no pass ", quote(name), suggestion(name, names));
}

const OptionSpec& find_option(std::string_view name) {
  std::vector<std::string> names;
  for (const auto& entry : registry()) {
    for (const OptionSpec* option : entry.second->options) {
      if (option->name == name) return *option;
      names.push_back(option->name);
    }
  }
  fail("no pass has the option ", quote(name), suggestion(name, names));
}

}  // namespace circleopt
