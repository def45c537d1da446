#include "codegen/c_text.h"

#include <charconv>
#include <cmath>
#include <cstring>

#include "ir/constants.h"
#include "ops/core/value.h"
#include "support/limits.h"

namespace circleopt::codegen {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_word_character(char c) { return is_digit(c) || is_lower(c) || is_upper(c) || c == '_'; }

}  // namespace

std::string c_type(TensorType type) {
  using enum TensorType;
  if (type == FLOAT32) return "float";
  if (type == BOOL) return "uint8_t";
  check(type == INT8 || type == UINT8 || type == INT16 || type == UINT16 || type == INT32 || type == INT64,
        "generated code has no type ", type);
  return lower_case(text(type, "_t"));
}

std::string literal(float value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value > 0 ? "INFINITY" : "-INFINITY";
  char digits[32];
  const std::string shortest(digits, std::to_chars(digits, std::end(digits), value).ptr);
  return shortest + (shortest.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

// C has no negative constants, and the magnitude of a type's minimum does not fit the type.
std::string literal(int64_t value) {
  return value == INT64_MIN ? "INT64_MIN" : value == INT32_MIN ? "INT32_MIN" : std::to_string(value);
}

std::string element_literal(TensorType type, const void* elements, int64_t index) {
  const char* element = static_cast<const char*>(elements) + index * element_size(type);
  if (type != TensorType::FLOAT32) return literal(widen_ints(type, element, 1)[0]);
  float real;
  std::memcpy(&real, element, sizeof real);
  return literal(real);
}

std::string array_initializer(TensorType type, const Bytes& elements) {
  constexpr size_t kLineWidth = 120;
  std::string lines = "{";
  size_t column = kLineWidth;
  for (size_t index = 0; index < elements.size() / element_size(type); ++index) {
    const std::string element = " " + element_literal(type, elements.data(), index) + ",";
    if (column + element.size() > kLineWidth) {
      poll_interrupt();
      lines += "\n ";
      column = 1;
    }
    lines += element;
    column += element.size();
  }
  return lines + "\n}";
}

std::string comment_text(std::string_view name) {
  constexpr size_t kMaxLength = 64;
  constexpr std::string_view kHarmless = " ./:;,-+=()[]<>#@", kHexDigits = "0123456789abcdef";
  std::string escaped = "'";
  for (const char c : name.substr(0, kMaxLength)) {
    if (is_word_character(c) || kHarmless.find(c) != std::string_view::npos) {
      escaped += c;
    } else {
      escaped += {'\\', 'x', kHexDigits[c >> 4 & 15], kHexDigits[c & 15]};
    }
  }
  return escaped + (name.size() > kMaxLength ? "...'" : "'");
}

std::vector<std::string> identifiers_in(std::string_view code) {
  std::vector<std::string> identifiers;
  for (size_t first = 0; first < code.size(); ++first) {
    size_t end = first;
    while (end < code.size() && is_word_character(code[end])) ++end;
    const bool is_member = first > 0 && code[first - 1] == '.';
    if (end > first && !is_digit(code[first]) && !is_member) identifiers.emplace_back(code.substr(first, end - first));
    first = end;
  }
  return identifiers;
}

std::string upper_case(std::string word) {
  for (char& c : word) c = is_lower(c) ? static_cast<char>(c - 'a' + 'A') : c;
  return word;
}

std::string lower_case(std::string word) {
  for (char& c : word) c = is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
  return word;
}

}  // namespace circleopt::codegen
