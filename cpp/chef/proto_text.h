// Protobuf's text format, read without a schema. The tree points into the text, which is how it knows positions.
#pragma once

#include <initializer_list>
#include <limits>

#include "chef/source.h"
#include "schema/schema.h"

namespace circleopt::recipe {

// A word or a string. Reading it as what it is not is a Mistake.
struct Token {
  std::string_view raw;

  bool is_quoted() const { return raw[0] == '"' || raw[0] == '\''; }
  std::string word() const;    // its text, whether quoted or not
  std::string string() const;  // must be quoted
  bool boolean() const;
  float real() const;
  int64_t integer(int64_t minimum = INT64_MIN, int64_t maximum = INT64_MAX) const;
  uint64_t unsigned_integer() const;
  int64_t enumerated(const EnumDef& values) const;  // by name or by number

  template <class T>
  T as() const {
    if constexpr (std::is_same_v<T, std::string>) {
      return string();
    } else if constexpr (std::is_same_v<T, bool>) {
      return boolean();
    } else if constexpr (std::is_same_v<T, float>) {
      return real();
    } else if constexpr (std::is_same_v<T, uint64_t>) {
      return unsigned_integer();
    } else {
      return static_cast<T>(integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    }
  }
};

// A field: a message, or a run of values.
struct Node {
  std::string_view name;
  bool is_message = false, is_list = false;
  std::vector<Token> tokens;
  std::vector<Node> fields;

  // Any other field is a Mistake.
  void allow(const std::vector<std::string>& names) const;
  void allow(std::initializer_list<std::string_view> names) const;

  const Node* find(std::string_view field) const;  // the first of that name
  std::vector<const Node*> messages(std::string_view field) const;
  std::vector<Token> values(std::string_view field) const;
  // The same, for a field that must not repeat.
  const Node* message(std::string_view field) const;
  std::optional<Token> value(std::string_view field) const;
  Token required(std::string_view field) const;

  template <class T>
  T get(std::string_view field, T fallback = {}) const {
    const auto token = value(field);
    return token ? token->as<T>() : fallback;
  }
  template <class T>
  T get(std::string_view field, const EnumDef& names, T fallback = {}) const {
    const auto token = value(field);
    return token ? static_cast<T>(token->enumerated(names)) : fallback;
  }
  template <class T>
  std::vector<T> list(std::string_view field) const {
    std::vector<T> out;
    for (const Token& token : values(field)) out.push_back(token.as<T>());
    return out;
  }
};

Node parse_proto_text(std::string_view contents);

// A string token, in printable UTF-8, that reads as exactly these bytes.
std::string string_literal(std::string_view bytes);

}  // namespace circleopt::recipe
