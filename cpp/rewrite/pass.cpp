#include "rewrite/pass.h"

#include <algorithm>
#include <charconv>
#include <iterator>

namespace circleopt {
namespace {

constexpr std::string_view kTargetNames[] = {"circle", "onert-micro", "tflite", "tflite-micro"};

std::map<std::string, Pass, std::less<>>& registry() {
  static auto& passes = *new std::map<std::string, Pass, std::less<>>;  // never freed: passes may hold Python objects
  return passes;
}

std::string replaced(std::string_view name, char from, char to) {
  std::string out(name);
  std::replace(out.begin(), out.end(), from, to);
  return out;
}

const Pass* lookup(std::string_view name) {
  if (const auto found = registry().find(name); found != registry().end()) return &found->second;
  for (const auto& entry : registry())
    if (std::count(entry.second.aliases.begin(), entry.second.aliases.end(), name)) return &entry.second;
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

std::string_view name_of(Target target) { return kTargetNames[static_cast<int>(target)]; }

Target parse_target(std::string_view name) {
  const auto* found = std::find(std::begin(kTargetNames), std::end(kTargetNames), replaced(name, '_', '-'));
  if (found != std::end(kTargetNames)) return static_cast<Target>(found - kTargetNames);
  fail("there is no target ", quote(name), "; the targets are circle, onert-micro, tflite and tflite-micro");
}

bool Context::is_named(std::string_view pass) const { return std::count(named.begin(), named.end(), pass); }

std::string Context::option(std::string_view name) const {
  if (const auto given = options.find(std::string(name)); given != options.end()) return given->second;
  for (const auto& entry : registry())
    for (const Parameter& parameter : entry.second.parameters)
      if (parameter.name == name) return parameter.default_value;
  fail("there is no option ", quote(name));
}

int64_t Context::int_option(std::string_view name) const {
  const std::string digits = option(name);
  int64_t value = 0;
  const auto [end, fault] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  check(fault == std::errc() && end == digits.data() + digits.size(), "option ", name, " takes an integer, not ",
        quote(digits));
  return value;
}

void Context::changed(std::string_view pass, const Op* op, std::string message) {
  if (fuel > 0) --fuel;
  record(report, Event::Kind::kChanged, pass, op, std::move(message));
}

void Context::declined(std::string_view pass, const Op* op, std::string reason) {
  record(report, Event::Kind::kDeclined, pass, op, std::move(reason));
}

void Context::warn(std::string_view pass, const Op* op, std::string message) {
  record(report, Event::Kind::kWarning, pass, op, std::move(message));
}

Rewriter::Rewriter(Op& root, Context& context)
    : Builder(root.graph(), &root, root.output() ? root.output()->name : ""), context(context) {}

RegisterPass::RegisterPass(Pass pass) {
  check(!lookup(pass.name), "there is already a pass ", quote(pass.name));
  const std::string name = pass.name;
  registry().emplace(name, std::move(pass));
}

void unregister_pass(std::string_view name) { registry().erase(std::string(find_pass(name).name)); }

std::vector<const Pass*> all_passes() {
  std::vector<const Pass*> passes;
  for (const auto& entry : registry()) passes.push_back(&entry.second);
  return passes;
}

const Pass& find_pass(std::string_view name) {
  if (const Pass* pass = lookup(replaced(name, '-', '_'))) return *pass;
  std::vector<std::string> names;
  for (const auto& entry : registry()) names.push_back(entry.first);
  fail("there is no pass ", quote(name), suggestion(name, names));
}

}  // namespace circleopt
