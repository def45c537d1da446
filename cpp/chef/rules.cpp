#include "chef/rules.h"

#include <algorithm>
#include <cctype>

#include "chef/numbers.h"
#include "chef/rule_text.h"
#include "format/format.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using namespace recipe;

// As `grep -wi` finds it.
bool has_word(std::string_view name, std::string_view word) {
  const auto in_word = [&](size_t i) { return i < name.size() && (std::isalnum(uint8_t(name[i])) || name[i] == '_'); };
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  for (size_t at = 0; at + word.size() <= name.size(); ++at)
    if (!in_word(at - 1) && !in_word(at + word.size()) && std::equal(word.begin(), word.end(), name.begin() + at, same))
      return true;
  return false;
}

// The model, as the functions measure it. Each gives its value as text; an Error says why there is none.
struct Subject {
  Subject(const Model& model, std::optional<int64_t> size) : model(model), known_size(size) {
    for (const Graph* graph : model.graphs()) {
      for (const Op* op : graph->ops()) ops.push_back(op);
      for (const Tensor* tensor : graph->tensors()) tensors.push_back(tensor);
    }
  }

  const Tensor& tensor(std::string_view name) const {
    std::vector<std::string> names;
    for (const Tensor* tensor : tensors) {
      if (tensor->name == name) return *tensor;
      names.push_back(tensor->name);
    }
    fail("there is no tensor ", quote(name), suggestion(name, names));
  }

  const Model& model;
  std::optional<int64_t> known_size;
  std::vector<const Op*> ops;
  std::vector<const Tensor*> tensors;
};

template <class T, class Test>
std::string count(const std::vector<T>& items, Test test) {
  return text(std::count_if(items.begin(), items.end(), test));
}

std::string verify_file_format(const Subject& subject, std::string_view) {
  try {
    std::string file;
    for (const Bytes& piece : write_model(subject.model, subject.model.dialect)) file += piece.view();
    read_model(Bytes::copy(file));
    return "1";
  } catch (const Error&) {
    return "0";
  }
}

std::string file_size(const Subject& subject, std::string_view) {
  if (subject.known_size) return text(*subject.known_size);
  size_t size = 0;
  for (const Bytes& piece : write_model(subject.model, subject.model.dialect)) size += piece.size();
  return text(size);
}

std::string op_count(const Subject& subject, std::string_view word) {
  return count(subject.ops, [&](const Op* op) { return has_word(op->name(), word); });
}

std::string all_op_count(const Subject& subject, std::string_view) { return text(subject.ops.size()); }
std::string subgraph_count(const Subject& subject, std::string_view) { return text(subject.model.graphs().size()); }

std::string const_count(const Subject& subject, std::string_view word) {
  return count(subject.tensors, [&](const Tensor* tensor) {
    return !tensor->data.empty() && (word.empty() || has_word(tensor->name, word));
  });
}

std::string op_version(const Subject& subject, std::string_view name) {
  std::optional<int32_t> highest;
  for (const Op* op : subject.ops)
    if (op->name() == name) highest = std::max(highest.value_or(op->version), op->version);
  check(highest.has_value(), "the model has no operator ", quote(name));
  return text(*highest);
}

std::string spell_shape(const Shape& shape) {
  std::string out = "[";
  for (int64_t dim : shape) out += text(out.size() > 1 ? "," : "", std::max(dim, kUnknown));
  return out + "]";
}

std::string tensor_shape(const Subject& subject, std::string_view name) {
  return spell_shape(subject.tensor(name).shape);
}
std::string tensor_dtype(const Subject& subject, std::string_view name) { return text(subject.tensor(name).type); }

std::string conv2d_weight_not_constant(const Subject& subject, std::string_view) {
  return count(subject.ops, [](const Op* op) {
    const bool convolves = op->code == OpCode::CONV_2D || op->code == OpCode::DEPTHWISE_CONV_2D;
    return convolves && !(op->input(1) && op->input(1)->is_stored());
  });
}

enum class Argument { kNone, kOptional, kRequired };
enum class Gives { kNumber, kShape, kType };

struct Function {
  std::string_view name;
  std::string (*measure)(const Subject&, std::string_view);
  Argument argument = Argument::kNone;
  Gives gives = Gives::kNumber;
};

constexpr Function kFunctions[] = {{"verify_file_format", verify_file_format},
                                   {"file_size", file_size},
                                   {"op_count", op_count, Argument::kRequired},
                                   {"all_op_count", all_op_count},
                                   {"subgraph_count", subgraph_count},
                                   {"const_count", const_count, Argument::kOptional},
                                   {"op_version", op_version, Argument::kRequired},
                                   {"tensor_shape", tensor_shape, Argument::kRequired, Gives::kShape},
                                   {"tensor_dtype", tensor_dtype, Argument::kRequired, Gives::kType},
                                   {"conv2d_weight_not_constant", conv2d_weight_not_constant}};

const Function& function_of(const Term& call) {
  const Word& name = call.word;
  std::vector<std::string> names;
  for (const Function& function : kFunctions) {
    names.emplace_back(function.name);
    if (function.name != name.value) continue;
    if (call.argument && function.argument == Argument::kNone)
      mistake(call.argument->place, name.value, " takes no argument");
    if (function.argument == Argument::kRequired && (!call.argument || call.argument->value.empty()))
      mistake(name.place, name.value, " needs a name as its argument");
    return function;
  }
  mistake(name.place, "there is no function ", quote(name.value), suggestion(name.value, names));
}

// As a function would spell it. What no function could give is an Error, since `!=` would hold for it always.
std::string canonical(const std::string& value, Gives gives) {
  if (gives == Gives::kNumber) return text(parse_integer(value, INT64_MIN, INT64_MAX));
  if (gives == Gives::kType) {
    const EnumDef& types = enum_def("TensorType");
    if (!types.find(value)) fail("there is no TensorType ", quote(value), suggestion(value, types.names()));
    return value;
  }
  check(value.starts_with('[') && value.ends_with(']'), "expected a shape such as [1,-1,4], not ", quote(value));
  Shape shape;
  for (size_t first = 1, last; first < value.size() && value.size() > 2; first = last + 1) {
    last = std::min(value.find(',', first), value.size() - 1);
    shape.push_back(parse_integer(value.substr(first, last - first), -1, INT32_MAX));
  }
  return spell_shape(shape);
}

struct Relation {
  std::string_view sign;
  bool if_less, if_equal, if_greater;
};

const Relation& relation_of(const Word& word, Gives gives) {
  static constexpr Relation kRelations[] = {{"=", 0, 1, 0},  {"==", 0, 1, 0}, {"!=", 1, 0, 1}, {"<", 1, 0, 0},
                                            {"<=", 1, 1, 0}, {">", 0, 0, 1},  {">=", 0, 1, 1}};
  for (const Relation& relation : kRelations) {
    if (relation.sign != word.value) continue;
    if (gives != Gives::kNumber && relation.if_less != relation.if_greater)
      mistake(word.place, "shapes and types have no order; use '=' or '!='");
    return relation;
  }
  mistake(word.place, "there is no relation ", quote(word.value), "; use =, !=, <, <=, > or >=");
}

std::string spell(const Term& term) {
  return printable(term.word.value + (term.argument ? " " + term.argument->value : ""));
}

std::string doubt_about(const Term& term, const Subject& subject) {
  if (term.word.value != "op_count") return "";
  const std::string& word = term.argument->value;
  const std::vector<std::string> names = enum_def("BuiltinOperator").names();
  const auto matches = [&](const std::string& name) { return has_word(name, word); };
  if (word.starts_with("CUSTOM(") || std::any_of(names.begin(), names.end(), matches) || op_count(subject, word) != "0")
    return "";
  return text("no builtin operator is named ", quote(word), ", and a custom one is written CUSTOM(Name)",
              suggestion(word, names));
}

Verdict judge(const RuleLine& rule, const Subject& subject) {
  const Gives gives = function_of(rule.left).gives;
  const Relation& relation = relation_of(rule.relation, gives);
  const Word& right = rule.right.word;
  if (rule.right.is_call && function_of(rule.right).gives != gives)
    mistake(right.place, "the two sides are of different kinds");
  const auto measure = [&](const Term& call) {
    return function_of(call).measure(subject, call.argument ? call.argument->value : "");
  };
  std::string wanted = rule.right.is_call ? "" : blame(right.place, [&] { return canonical(right.value, gives); });

  Verdict verdict{printable(rule.name.value), rule.line,
                  text(spell(rule.left), " ", relation.sign, " ", spell(rule.right))};
  verdict.warning = doubt_about(rule.left, subject);
  try {
    verdict.found = measure(rule.left);
    if (rule.right.is_call) wanted = measure(rule.right);
    const bool less = gives == Gives::kNumber && std::stoll(verdict.found) < std::stoll(wanted);
    verdict.ok = verdict.found == wanted ? relation.if_equal : less ? relation.if_less : relation.if_greater;
  } catch (const Error& error) {
    verdict.found = error.what();
  }
  return verdict;
}

}  // namespace

std::vector<Verdict> check_rules(const Model& model, std::string_view rules, std::string_view file_name,
                                 std::optional<int64_t> file_size) {
  const Source source(rules, file_name);
  const Subject subject(model, file_size);
  std::vector<Verdict> verdicts;
  try {
    for (const RuleLine& rule : parse_rules(source.contents())) {
      poll_interrupt();
      verdicts.push_back(judge(rule, subject));
    }
  } catch (const Mistake& found) {
    fail(source.describe(found));
  }
  return verdicts;
}

}  // namespace circleopt
