#include "chef/rule_text.h"

#include <algorithm>

namespace circleopt::recipe {
namespace {

class LineParser {
 public:
  explicit LineParser(std::string_view line) : rest_(line) { skip_blanks(rest_); }

  bool at_end() const { return rest_.empty() || rest_[0] == '#'; }

  RuleLine parse(size_t number) {
    const Word keyword = word("RULE");
    if (keyword.value != "RULE")
      mistake(keyword.place, "a line starts with RULE or #, not with ", quote(keyword.value.substr(0, 40)));
    RuleLine rule{number, word("the rule's name"), term("$(function argument)"), word("a relation such as '='"),
                  term("a value")};
    if (!rule.left.is_call)
      mistake(rule.left.word.place, "expected $(function argument), not ", quote(rule.left.word.value));
    if (!at_end()) expected("the end of the line");
    return rule;
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    mistake(rest_, "expected ", what, ", not ", describe_character(rest_.empty() ? "\n" : rest_));
  }

  Word word(std::string_view what) {
    if (at_end() || rest_[0] == ')' || rest_.starts_with("$(")) expected(what);
    for (std::string_view curly : {"“", "‘"})
      if (rest_.starts_with(curly)) expected(what);
    Word out{rest_, ""};
    // Brackets may hold what would end a word: CUSTOM(Erf), [1, 2].
    for (size_t depth = 0; !rest_.empty();) {
      const char c = rest_[0];
      if (const size_t before = rest_.size(); skip_blanks(rest_), rest_.size() != before) {
        if (depth == 0) break;
      } else if (c == '"' || c == '\'') {
        const size_t end = rest_.find(c, 1);
        if (end == rest_.npos) mistake(rest_, "this string has no closing quote on its line");
        out.value += rest_.substr(1, end - 1);
        rest_.remove_prefix(end + 1);
      } else {
        if (c == ')' && depth == 0) break;
        depth += (c == '(' || c == '[') - (depth > 0 && (c == ')' || c == ']'));
        out.value += c;
        rest_.remove_prefix(1);
      }
    }
    require_utf8(out.place.substr(0, out.place.size() - rest_.size()));
    return out;
  }

  bool take(std::string_view mark) {
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(mark.size());
    skip_blanks(rest_);
    return true;
  }

  Term term(std::string_view what) {
    if (!take("$(")) return {false, word(what), {}};
    Term call{true, word("a function"), {}};
    if (!at_end() && rest_[0] != ')') call.argument = word("an argument");
    if (!take(")")) expected("')'");
    return call;
  }

  std::string_view rest_;
};

}  // namespace

std::vector<RuleLine> parse_rules(std::string_view contents) {
  std::vector<RuleLine> rules;
  size_t number = 0;
  for (std::string_view rest = contents; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    ++number;
    if (LineParser parser(line); !parser.at_end()) rules.push_back(parser.parse(number));
  }
  if (rules.empty()) mistake(contents, "there is no RULE, so nothing would be checked");
  return rules;
}

}  // namespace circleopt::recipe
