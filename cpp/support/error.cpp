#include "support/error.h"

#include <algorithm>
#include <cctype>
#include <cstdio>

#include <numeric>
#include "support/names.h"

namespace circleopt {
namespace {

// The length of the printable UTF-8 character at the start of `s`, or 0.
size_t character_length(std::string_view s) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(s[i]); };
  if (byte(0) < 0x80) return byte(0) >= 0x20 && byte(0) != 0x7f;
  const size_t length = byte(0) >= 0xf8 ? 0 : byte(0) >= 0xf0 ? 4 : byte(0) >= 0xe0 ? 3 : byte(0) >= 0xc0 ? 2 : 0;
  if (length == 0 || length > s.size()) return 0;
  uint32_t code = byte(0) & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(i) & 0x3f);
  }
  const uint32_t minimum[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool reorders_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return code < minimum[length] || code > 0x10ffff || surrogate || reorders_text ? 0 : length;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t changed = diagonal + (std::tolower(letter) != std::tolower(static_cast<unsigned char>(b[j])));
      diagonal = row[j + 1];
      row[j + 1] = std::min({changed, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

void append(std::string& out, std::string_view part) { out += part; }

void append(std::string& out, double part) {
  char digits[32];
  std::snprintf(digits, sizeof digits, "%g", part);
  out += digits;
}

void append(std::string& out, const std::vector<int64_t>& part) {
  out += '[';
  for (size_t i = 0; i < part.size(); ++i) out += (i ? ", " : "") + (part[i] < 0 ? "?" : std::to_string(part[i]));
  out += ']';
}

std::string printable(std::string_view name) {
  std::string out;
  while (!name.empty()) {
    const size_t length = character_length(name);
    if (length) {
      out += name.substr(0, length);
    } else {
      char escape[8];
      std::snprintf(escape, sizeof escape, "\\x%02x", static_cast<unsigned char>(name[0]));
      out += escape;
    }
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

std::string shortened(std::string_view name) {
  constexpr size_t kKeptAtEachEnd = 34;
  constexpr std::string_view kGap = "...";
  if (name.size() <= 2 * kKeptAtEachEnd + kGap.size()) return printable(name);
  const auto is_inside_character = [&](size_t i) { return i < name.size() && (name[i] & 0xc0) == 0x80; };
  size_t head = kKeptAtEachEnd;
  size_t tail = name.size() - kKeptAtEachEnd;
  while (head > 0 && is_inside_character(head)) --head;
  while (is_inside_character(tail)) ++tail;
  return text(printable(name.substr(0, head)), kGap, printable(name.substr(tail)));
}

std::string quote(std::string_view name) { return "'" + shortened(name) + "'"; }

std::string quote_in_full(std::string_view name) { return "'" + printable(name) + "'"; }

std::string suggestion(std::string_view word, const std::vector<std::string>& candidates) {
  constexpr size_t kLongest = 200;
  const std::string* nearest = nullptr;
  size_t minimum = std::max<size_t>(2, word.size() / 2) + 1;
  for (const std::string& candidate : candidates) {
    const size_t distance = edit_distance(word.substr(0, kLongest), std::string_view(candidate).substr(0, kLongest));
    if (distance < minimum) {
      minimum = distance;
      nearest = &candidate;
    }
  }
  return nearest ? "; did you mean " + quote(*nearest) + "?" : "";
}

}  // namespace circleopt
