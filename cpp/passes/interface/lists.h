// The lists that options hold, such as `1,49,40`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace circleopt {

// The items between any of `separators`, less the spaces around them. An empty text has none.
std::vector<std::string> split_list(std::string_view list, std::string_view separators = ",");

// Integers between commas. Anything else is an Error that names `option`.
std::vector<int32_t> parse_int_list(std::string_view list, std::string_view option);

}  // namespace circleopt
