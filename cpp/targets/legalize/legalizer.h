// What a target's lowering steps work with, and the steps that several targets share.
#pragma once

#include "targets/obstacles.h"

namespace circleopt {

// The report's names for lowering and for legalizing data movement. Neither is a flag, and both are released.
inline constexpr char kLoweringName[] = "target";
inline constexpr char kDataMovementName[] = "target_respelling";

using OpTest = std::function<bool(const Op&)>;

class Legalizer {
 public:
  Legalizer(Model& model, Context& context);
  ~Legalizer();
  Legalizer(const Legalizer&) = delete;

  Model& model;
  Context& context;
  const Target& target;

  // Each returns whether it changed the model. Shapes are up to date afterwards.
  bool run(const Pass& pass);
  bool run(const Pass& pass, const OpTest& applies);  // only its rules whose root `applies`
  bool run_rules(std::function<std::vector<Rule>()> rules);

  std::vector<const Op*> ops_where(const OpTest& holds) const;
  bool is_legal() const { return find_obstacles(model, target).empty(); }

  // Throws a TargetError that names each obstacle and why lowering it failed, if there is any.
  void refuse(const std::vector<Obstacle>& obstacles) const;
  // Once the model is legal, what was declined on the way was achieved by other means.
  void forget_declines();

 private:
  std::string reason_for(Op& op) const;

  const int64_t fuel_;
  const size_t first_event_;
};

// Runs the lowering steps of the context's target. Shapes must have been inferred.
void lower_to_target(Model& model, Context& context);
void finish_for_target(Model& model, Context& context);

// Steps.
void refuse_unknown_dimensions(Legalizer& legalizer);
void refuse_what_remains(Legalizer& legalizer);

}  // namespace circleopt
