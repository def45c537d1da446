// Load, inspect, run, optimize, run, save. An input is a model, whose description seeds the choice of passes, target
// and samples; a recipe serves as a seed too.
#include <bitset>

#include "chef/chef.h"
#include "interpreter/interpreter.h"
#include "ir/verify.h"
#include "mutate_model.h"
#include "pipeline/pipeline.h"
#include "recurrent/recognize/layers.h"
#include "rewrite/unroll_limit.h"
#include "targets/obstacles.h"

using namespace circleopt;
using namespace circleopt::fuzz;

namespace {

std::unique_ptr<Model> load(const uint8_t* data, size_t size) {
  const std::string_view input = as_text(data, size), identifier = size < 8 ? "" : input.substr(4, 4);
  return identifier == "CIR0" || identifier == "TFL3" ? read_model(Bytes::copy(input)) : chef(input).model;
}

// The value of a pass's own flag, if the model suggests one.
std::string any_value(const Pass& pass, const Model& model, Dice& dice) {
  if (pass.name != "input_shape") return dice.pick(model.main().tensors())->name;
  const Tensor& input = *dice.pick(model.main().inputs());
  std::string value = input.name + "=";
  for (size_t i = 0; i < input.rank(); ++i)
    value += text(i ? "," : "", input.shape[i] < 0 ? 1 + static_cast<int64_t>(dice.below(4)) : input.shape[i]);
  return value;
}

using Codes = std::bitset<256>;

bool may_match(const Pattern& pattern, const Codes& present) {
  const auto below = [&](const Pattern& operand) { return may_match(operand, present); };
  const auto is_present = [&](OpCode code) { return present[static_cast<uint8_t>(code)]; };
  if (pattern.may_be_absent) return true;
  if (pattern.kind == Pattern::Kind::kEither)
    return std::any_of(pattern.operands.begin(), pattern.operands.end(), below);
  return (pattern.codes.empty() || std::any_of(pattern.codes.begin(), pattern.codes.end(), is_present)) &&
         std::all_of(pattern.operands.begin(), pattern.operands.end(), below);
}

// Those whose patterns need operators that the model lacks. Building patterns takes longer than all else.
std::vector<std::string> inactive_passes(const Model& model) {
  static std::map<const Pass*, std::vector<Rule>> known;
  Codes present;
  for (const Graph* graph : model.graphs())
    for (const Op* op = graph->first(); op; op = op->next()) present.set(static_cast<uint8_t>(op->code));
  std::vector<std::string> names;
  for (const Pass* pass : all_passes()) {
    if (!pass->rules || pass->run) continue;
    const std::vector<Rule>& rules = known.contains(pass) ? known[pass] : known[pass] = pass->rules();
    if (std::none_of(rules.begin(), rules.end(), [&](const Rule& rule) { return may_match(rule.pattern, present); }))
      names.push_back(pass->name);
  }
  return names;
}

Context any_settings(const Model& model, Dice& dice) {
  Context context{.level = 1};
  context.options.set_value(kUnrollLimit, int64_t{400});
  if (!model.description.ends_with("77")) context.excluded = inactive_passes(model);  // one may make work for another
  if (!model.description.starts_with("fuzz ")) return context;
  context.level = dice.one_in(2);
  if (!dice.one_in(3)) context.requested_target = dice.pick(all_targets());
  const size_t rarity = size_t{2} << dice.below(3);
  for (const Pass* pass : all_passes()) {
    const auto own = [&](const OptionSpec* option) { return option->name == pass->name; };
    if (std::any_of(pass->options.begin(), pass->options.end(), own)) {
      if (dice.one_in(12))
        accepted([&] { context.options.set(find_option(pass->name), any_value(*pass, model, dice)); });
    } else if (dice.one_in(rarity) && !std::count(context.excluded.begin(), context.excluded.end(), pass->name)) {
      context.named.push_back(pass->name);
      for (const OptionSpec* option : pass->options)
        if (option->value_name.empty() && dice.one_in(2)) context.options.set(*option, "true");
    }
  }
  return context;
}

Array any_sample(const Tensor& input, Dice& dice) {
  Array array{input.type, input.shape};
  for (int64_t& dim : array.shape)
    if (dim < 0) dim = dice.one_in(8) ? 0 : 1 + static_cast<int64_t>(dice.below(3));
  const int64_t count = element_count(array.shape);
  check(count <= 1 << 14, "the sample would be slow to run");
  if (input.type == TensorType::STRING) {
    array.data = encode_strings({size_t(count), "word"});
    return array;
  }
  std::vector<uint8_t> data((count * bit_width(input.type) + 7) / 8);
  const size_t width = std::clamp(bit_width(input.type) / 8, 1, 8);
  const bool tame = !dice.one_in(3);
  for (size_t at = 0; at < data.size(); at += width) {
    int64_t element = tame || input.type == TensorType::BOOL ? static_cast<int64_t>(dice.below(2)) : dice.integer();
    const float real = tame ? 0.25f + static_cast<float>(element) : dice.real();
    if (input.type == TensorType::FLOAT32) std::memcpy(&element, &real, 4);
    std::memcpy(data.data() + at, &element, width);
  }
  array.data = Bytes::adopt(std::move(data));
  return array;
}

// Twice, since a second run takes other paths: it has state, plans and perhaps other shapes.
void run(const Model& model, Dice& dice) {
  Interpreter interpreter(model);
  for (int turn = 0; turn < 2; ++turn) {
    accepted([&] {
      const Graph& graph = *dice.pick(model.entry_graphs());
      std::vector<Array> inputs;
      for (const Tensor* input : graph.inputs()) inputs.push_back(any_sample(*input, dice));
      for (const Value* output : interpreter.run(graph, inputs)) to_array(*output);
    });
  }
}

void inspect(const Model& original, Dice& dice) {
  const auto model = original.clone();
  infer_shapes(*model);
  find_recurrent_layers(*model);
  find_obstacles(*model, *dice.pick(all_targets()));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  bounded([&] {
    const auto model = load(data, size);
    Dice dice(std::hash<std::string>()(model->description));
    Context context = any_settings(*model, dice);
    const Dialect dialect = dice.one_in(4) ? Dialect::kTflite : context.target().dialect;
    if (dice.one_in(4)) accepted([&] { inspect(*model, dice); });
    run(*model, dice);
    optimize(*model, context);
    must_succeed("the optimized model is malformed", [&] { verify(*model); });
    if (model->is_edited()) run(*model, dice);
    const Bytes file = whole(export_model(*model, dialect, context.report));
    must_succeed("what was saved cannot be read", [&] { read_model(file); });
  });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Dice dice(seed);
  Bytes mutant;
  for (int tries = 0; tries < 4 && mutant.empty(); ++tries) {
    bounded([&] {
      const auto model = load(data, size);
      if (!model->description.starts_with("fuzz ")) model->description = text("fuzz ", seed);
      do {
        accepted([&] { ModelMutator(*model, dice).mutate(); });
      } while (dice.one_in(2));
      verify(*model);
      const Bytes file = whole(write_model(*model, model->dialect));
      if (file.size() <= max_size) mutant = file;
    });
  }
  if (mutant.empty()) return LLVMFuzzerMutate(data, size, max_size);
  return std::copy_n(mutant.data(), mutant.size(), data) - data;
}
