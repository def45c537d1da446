// Starts the tracking of origins. The driver hands them on, and the pipeline writes the table again at its end.
#include <algorithm>

#include "format/format.h"
#include "format/profile_tables.h"
#include "passes/priority.h"
#include "rewrite/pass.h"

namespace circleopt {
namespace {

constexpr char kName[] = "generate_profile_data";

// A model that has the tables already goes on naming the operators of the first one.
bool resume(Model& model, Context& context) {
  const Bytes* table = model.find_metadata(kOpTable);
  const std::vector<std::string> stale = stale_metadata(model);
  if (!table || !model.find_metadata(kSourceTable) || std::count(stale.begin(), stale.end(), kOpTable)) return false;
  try {
    std::vector<std::vector<uint32_t>> origins = decode_op_table(*table, model.main().op_count());
    size_t index = 0;
    for (Op* op : model.main().ops()) op->origins = std::move(origins[index++]);
    return true;
  } catch (const Error& error) {
    context.warn(kName, nullptr, text("the model's ", kOpTable, " was made anew, since ", error.what()));
    return false;
  }
}

void run(Model& model, Context& context) {
  if (resume(model, context) || model.main().op_count() == 0) return;
  std::vector<std::string> names;
  for (Op* op : model.main().ops()) {
    op->origins = {static_cast<uint32_t>(names.size())};
    names.push_back(op->output() ? op->output()->name : op->name());
  }
  model.set_metadata(kSourceTable, encode_source_table(names));
  model.set_metadata(kOpTable, encode_op_table(model.main()));
  context.changed(kName, nullptr, text("the metadata now traces ", names.size(), " operators"));
}

const RegisterPass kPass({
    .name = kName,
    .help = "Record in ONE_source_table and ONE_op_table which operators of the input each operator of subgraph 0 came "
            "from.",
    .stage = Pass::Stage::kPrepare,
    .priority = priority::kProfileData,
    .run = run,
});

}  // namespace
}  // namespace circleopt
