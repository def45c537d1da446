#include "rewrite/pass_options.h"

#include <algorithm>
#include <charconv>

namespace circleopt {
namespace {

template <class Integer>
bool read_integer(std::string_view digits, Integer& value) {
  const char* last = digits.data() + digits.size();
  const auto [end, fault] = std::from_chars(digits.data(), last, value);
  return fault == std::errc() && end == last;
}

}  // namespace

void OptionValues::set(const OptionSpec& option, std::string_view text) {
  try {
    given_[option.name] = option.parse(text);
  } catch (const Error& error) {
    fail("--", option.name, " ", error.what());
  }
}

const std::any& OptionValues::value_of(const OptionSpec& option) const {
  if (const auto given = given_.find(option.name); given != given_.end()) return given->second;
  std::any& value = defaults_[option.name];
  if (!value.has_value()) value = option.parse(option.default_text);
  return value;
}

int64_t parse_count(std::string_view text) {
  int64_t value = 0;
  check(read_integer(text, value), "takes an integer, not ", quote(text));
  check(value >= 0, "takes an integer from 0 up, not ", quote(text));
  return value;
}

bool parse_switch(std::string_view text) {
  check(text == "true" || text == "false", "is true or false, not ", quote(text));
  return text == "true";
}

std::string parse_text(std::string_view text) { return std::string(text); }

std::vector<std::string> parse_names(std::string_view text) { return split_list(text); }

std::vector<int32_t> parse_integers(std::string_view text) {
  std::vector<int32_t> numbers;
  for (const std::string& item : split_list(text))
    check(read_integer(item, numbers.emplace_back()), "takes integers between commas, not ", quote(text));
  return numbers;
}

std::vector<std::string> split_list(std::string_view list, std::string_view separators) {
  std::vector<std::string> items;
  for (size_t begin = 0; !list.empty() && begin <= list.size();) {
    const size_t end = std::min(list.find_first_of(separators, begin), list.size());
    std::string_view item = list.substr(begin, end - begin);
    while (item.starts_with(' ')) item.remove_prefix(1);
    while (item.ends_with(' ')) item.remove_suffix(1);
    items.emplace_back(item);
    begin = end + 1;
  }
  return items;
}

}  // namespace circleopt
