#include "rewrite/target.h"

#include <algorithm>
#include <map>

#include "ops/recurrent/layer.h"

namespace circleopt {
namespace {

std::map<std::string, Target>& registry() {
  static std::map<std::string, Target> targets;
  return targets;
}

std::string dialect_limit(const Op& op, Dialect dialect) {
  constexpr auto kShuffled = static_cast<int>(FullyConnectedOptionsWeightsFormat::SHUFFLED16x1FLOAT32);
  if (!holds(dialect, op.code)) return text(op.code, " is an operator of Circle only");
  if (dialect == Dialect::kTflite && op.code == OpCode::FULLY_CONNECTED && op.int_option("weights_format") == kShuffled)
    return "the weights format SHUFFLED16x1FLOAT32 is of Circle only";
  for (const auto* side : {&op.inputs(), &op.outputs()})
    for (const Tensor* operand : *side)
      if (operand && !holds(dialect, operand->type))
        return text(name_of(dialect), " has no tensor type ", operand->type);
  return "";
}

}  // namespace

bool Target::has_kernel(OpCode code) const { return kernels ? kernels(code) : holds(dialect, code); }

std::string Target::obstacle(const Op& op) const {
  if (can.recurrent_layer && is_recurrent_layer(op)) return "";
  if (std::string why = dialect_limit(op, dialect); !why.empty()) return why;
  if (op.is_custom(kRecurrentLayerCode)) return can.recurrent_layer ? "" : "a recurrent layer has no form that it runs";
  if (!has_kernel(op.code)) return printable(op.name()) + " has no kernel";
  return form_limit ? form_limit(op) : "";
}

RegisterTarget::RegisterTarget(Target target) {
  const std::string name = target.name;
  check(registry().emplace(name, std::move(target)).second, "there is already a target ", quote(name));
}

std::vector<const Target*> all_targets() {
  std::vector<const Target*> targets;
  for (const auto& entry : registry()) targets.push_back(&entry.second);
  return targets;
}

const Target& find_target(std::string_view name) {
  std::string spelled(name);
  std::replace(spelled.begin(), spelled.end(), '_', '-');
  if (const auto found = registry().find(spelled); found != registry().end()) return found->second;
  std::string names;
  for (const auto& entry : registry()) names += text(names.empty() ? "" : ", ", entry.first);
  fail("there is no target ", quote(name), "; the targets are ", names);
}

const Target& default_target(Dialect dialect) {
  static const Target& circle = find_target("circle");
  static const Target& tflite = find_target("tflite");
  return dialect == Dialect::kCircle ? circle : tflite;
}

bool is_flex(const Op& op) { return op.code == OpCode::CUSTOM && op.custom_code.starts_with("Flex"); }

}  // namespace circleopt
