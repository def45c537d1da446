#include "passes/interface/lists.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"

namespace circleopt {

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

std::vector<int32_t> parse_int_list(std::string_view list, std::string_view option) {
  std::vector<int32_t> numbers;
  for (const std::string& item : split_list(list)) {
    const char* last = item.data() + item.size();
    const auto [end, fault] = std::from_chars(item.data(), last, numbers.emplace_back());
    check(fault == std::errc() && end == last, "--", option, " takes integers between commas, not ", quote(list));
  }
  return numbers;
}

}  // namespace circleopt
