// The FlexBuffer maps in which custom operators keep their options.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "support/bytes.h"

namespace circleopt {

using FlexValue = std::variant<bool, int64_t, float, std::string, std::vector<int64_t>>;

struct FlexMap {
  std::vector<std::pair<std::string, FlexValue>> entries;

  // Nothing if the bytes are not a well-formed map. Entries of other kinds than FlexValue's are left out.
  static std::optional<FlexMap> decode(const Bytes& bytes);
  Bytes encode() const;

  const FlexValue* find(std::string_view key) const;
  int64_t integer(std::string_view key, int64_t fallback = 0) const;  // bools too
  std::string string(std::string_view key) const;
  std::vector<int64_t> integers(std::string_view key) const;
};

}  // namespace circleopt
