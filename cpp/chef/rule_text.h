// The lines of a rule file. They look like shell commands, and are read with a shell's quoting, but never run.
#pragma once

#include <optional>

#include "chef/source.h"

namespace circleopt::recipe {

struct Word {
  std::string_view place;
  std::string value;  // without its quotes
};

// `$(function argument)`, or a plain value.
struct Term {
  bool is_call = false;
  Word word;
  std::optional<Word> argument;
};

struct RuleLine {
  size_t line;
  Word name;
  Term left;
  Word relation;
  Term right;
};

std::vector<RuleLine> parse_rules(std::string_view contents);

}  // namespace circleopt::recipe
