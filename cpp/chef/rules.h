// Rule files: facts that a model must show, such as how many operators of a kind it has.
#pragma once

#include "ir/model.h"

namespace circleopt {

struct Verdict {
  std::string name;       // printable, as are the others
  size_t line = 0;        // in the rule file
  std::string statement;  // "op_count ADD = 0"
  std::string found;      // the value of its left side, or why it has none
  bool ok = false;
  std::string warning;  // why it may not test what it seems to
};

// `rules` is the contents of a file. A mistake in it is an Error that starts with "file_name:line:column: ".
// `file_size` is that of the model's file, if it has one; else the size that saving it would give is used.
std::vector<Verdict> check_rules(const Model& model, std::string_view rules, std::string_view file_name = "<rules>",
                                 std::optional<int64_t> file_size = std::nullopt);

}  // namespace circleopt
