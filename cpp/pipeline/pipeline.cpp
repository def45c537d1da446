#include "pipeline/pipeline.h"

#include <algorithm>
#include <set>

#include "analysis/shapes.h"
#include "format/format.h"
#include "format/profile_tables.h"
#include "ir/verify.h"
#include "ops/recurrent/layer.h"
#include "passes/shared_passes.h"
#include "rewrite/driver.h"
#include "targets/legalize/legalizer.h"
#include "targets/legalize/shared_views.h"
#include "targets/versions.h"

namespace circleopt {
namespace {

using Stage = Pass::Stage;

constexpr int kMaxRounds = 200;

// Spells the names as the registry does.
void resolve_names(Context& context) {
  check(context.level == 0 || context.level == 1, "the level is 0 or 1, not ", context.level);
  for (std::string& name : context.named) name = find_pass(name).name;
  for (std::string& name : context.excluded) name = find_pass(name).name;
}

class Pipeline {
 public:
  Pipeline(Model& model, Context& context) : model_(model), context_(context) {
    for (const Pass* pass : all_passes())
      if (pass != &*kEliminateDeadSubgraph && context.is_selected(*pass)) passes_.push_back(pass);
    std::stable_sort(passes_.begin(), passes_.end(), [](auto* a, auto* b) { return a->priority > b->priority; });
  }

  void run() {
    infer_shapes(model_);
    run_stage(Stage::kPrepare);
    settle({Stage::kRecognize, Stage::kUnroll, Stage::kSimplify});
    clean_up();
    if (lower()) {
      settle({Stage::kSimplify});
      // Simplifying may have made what the target lacks; if not, lowering again only repeats its warnings.
      lower();
    }
    clean_up();
    finish_for_target(model_, context_);
    run_stage(Stage::kFinish);
    drop_repeated_remarks();
  }

 private:
  std::vector<Event>& events() { return context_.report.events; }

  bool lower() {
    const size_t before = context_.change_count;
    lower_to_target(model_, context_);
    return context_.change_count != before;
  }

  void clean_up() { kEliminateDeadSubgraph->run(model_, context_); }

  bool run_stage(Stage stage) {
    std::vector<const Pass*> passes;
    std::copy_if(passes_.begin(), passes_.end(), std::back_inserter(passes),
                 [&](auto* p) { return p->stage == stage; });
    return run_passes(model_, passes, context_);
  }

  // Repeats the stages until none changes anything. What a stage declined before its last sweep is out of date.
  void settle(const std::vector<Stage>& stages) {
    for (size_t sweeps = 0, quiet = 0; quiet < stages.size(); ++sweeps) {
      if (sweeps > kMaxRounds * stages.size()) fail_to_settle(context_);
      const Stage stage = stages[sweeps % stages.size()];
      std::set<std::string_view> names;
      for (const Pass* pass : passes_)
        if (pass->stage == stage) names.insert(pass->name);
      std::erase_if(events(),
                    [&](const Event& e) { return e.kind == Event::Kind::kDeclined && names.contains(e.pass); });
      quiet = run_stage(stage) ? 0 : quiet + 1;
    }
  }

  void drop_repeated_remarks() {
    std::set<std::string> seen;
    std::erase_if(events(), [&](const Event& e) {
      return e.kind == Event::Kind::kWarning && !seen.insert(text(e.subgraph, "\n", e.tensor, "\n", e.message)).second;
    });
  }

  Model& model_;
  Context& context_;
  std::vector<const Pass*> passes_;
};

void drop_stale_metadata(Model& model, Context& context) {
  if (model.find_metadata(kOpTable))  // it can be rewritten if origins are tracked
    if (Bytes table = encode_op_table(model.main()); !table.empty()) model.set_metadata(kOpTable, std::move(table));
  for (const std::string& name : stale_metadata(model)) {
    context.warn("", nullptr,
                 text("the metadata ", name, " was dropped, since it numbers tensors or operators that have changed"));
    model.erase_metadata(name);
  }
}

bool has_recurrent_layer(const Model& model) {
  for (const Graph* graph : model.graphs())
    for (const Op* op = graph->first(); op; op = op->next())
      if (op->is_custom(kRecurrentLayerCode)) return true;
  return false;
}

bool needs_export(const Model& model, Dialect dialect, bool& needs_lowering) {
  needs_lowering = has_recurrent_layer(model);
  bool needed = !stale_metadata(model).empty();
  for (const Graph* graph : model.graphs()) {
    for (const Op* op = graph->first(); op; op = op->next()) {
      needs_lowering |= !holds(dialect, op->code);
      needed |= op->version == 0;
    }
  }
  // A file that was only loaded is saved as it was.
  needs_lowering |= dialect == Dialect::kTflite && model.is_edited() && has_endangered_view(model);
  return needed || needs_lowering;
}

}  // namespace

void optimize(Model& model, Context& context) {
  resolve_names(context);
  verify(model);
  Report& report = context.report;
  report.ops_before = model.op_count();
  report.subgraphs_before = model.graphs().size();
  Pipeline(model, context).run();
  assign_versions(model);
  drop_stale_metadata(model, context);
  report.ops_after = model.op_count();
  report.subgraphs_after = model.graphs().size();
}

std::vector<Bytes> export_model(const Model& model, Dialect dialect, Report& report) {
  bool needs_lowering = false;
  if (!needs_export(model, dialect, needs_lowering)) return write_model(model, dialect);
  const std::unique_ptr<Model> copy = model.clone();
  Context context;
  if (needs_lowering) {
    context.requested_target = &default_target(dialect);
    // A layer's forms begin and end with RESHAPEs, which meet those around it.
    if (has_recurrent_layer(model)) context.named = {"remove_redundant_reshape", "remove_unnecessary_reshape"};
    optimize(*copy, context);
  } else {
    assign_versions(*copy);
    drop_stale_metadata(*copy, context);
  }
  for (Event& event : context.report.events)
    if (event.kind == Event::Kind::kWarning) report.events.push_back(std::move(event));
  return write_model(*copy, dialect);
}

}  // namespace circleopt
