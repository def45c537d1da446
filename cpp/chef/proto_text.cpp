#include "chef/proto_text.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "chef/numbers.h"
#include "support/limits.h"

namespace circleopt::recipe {
namespace {

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }
bool is_word_character(char c) { return is_name_character(c) || c == '.' || c == '+' || c == '-'; }
bool starts_string(std::string_view rest) { return rest.starts_with('"') || rest.starts_with('\''); }

void skip_space(std::string_view& rest) {
  for (skip_blanks(rest); rest.starts_with('\n') || rest.starts_with('#'); skip_blanks(rest))
    rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1);
}

// `rest` starts at the backslash.
void take_escape(std::string_view& rest, std::string& out) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"?", kMeanings = "\a\b\f\n\r\t\v\\'\"?";
  const char letter = rest[1];
  if (const size_t simple = kLetters.find(letter); simple != kLetters.npos) {
    out += kMeanings[simple];
    return rest.remove_prefix(2);
  }
  const bool unicode = letter == 'u' || letter == 'U', hex = unicode || letter == 'x' || letter == 'X';
  const size_t width = letter == 'U' ? 8 : unicode ? 4 : hex ? 2 : 3;
  const std::string_view digits = rest.substr(1 + hex, width);
  uint32_t code = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), code, hex ? 16 : 8);
  if (error != std::errc() || code > (unicode ? 0x10ffff : 255) || code >> 11 == 0x1b ||
      (unicode && static_cast<size_t>(end - digits.data()) != width))
    mistake(rest, "the escape that starts with ", quote(rest.substr(0, 2)),
            " is not valid; a backslash is written \\\\");
  unicode ? append_utf8(out, code) : out.push_back(static_cast<char>(code));
  rest.remove_prefix(end - rest.data());
}

// Takes one quoted piece from `rest`, and gives what is between the quotes.
std::string_view take_piece(std::string_view& rest) {
  size_t end = 1;
  while (end < rest.size() && rest[end] != rest[0] && rest[end] != '\n') end += rest[end] == '\\' ? 2 : 1;
  if (end >= rest.size() || rest[end] == '\n') mistake(rest, "this string has no closing quote on its line");
  const std::string_view piece = rest.substr(1, end - 1);
  rest.remove_prefix(end + 1);
  return piece;
}

class Parser {
 public:
  explicit Parser(std::string_view contents) : rest_(contents) {}

  Node parse() {
    Node top{.name = rest_.substr(0, 0), .is_message = true};
    for (skip_space(rest_); !rest_.empty();) read_field(top, 0);
    return top;
  }

 private:
  bool take(char mark) {
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    skip_space(rest_);
    return true;
  }

  std::string_view take_while(bool (*fits)(char)) {
    const std::string_view word = rest_.substr(0, std::find_if_not(rest_.begin(), rest_.end(), fits) - rest_.begin());
    rest_.remove_prefix(word.size());
    skip_space(rest_);
    return word;
  }

  [[noreturn]] void expected(std::string_view what) const {
    mistake(rest_, "expected ", what, ", not ", describe_character(rest_));
  }

  bool at_message() const { return rest_.starts_with('{') || rest_.starts_with('<'); }

  // The recursion through read_message is as deep as the limit at most.
  void read_field(Node& parent, int64_t depth) {
    if (rest_.empty() || !(std::isalpha(static_cast<unsigned char>(rest_[0])) || rest_[0] == '_'))
      expected("the name of a field");
    const std::string_view name = take_while(is_name_character);
    if (!take(':') && !at_message() && !rest_.starts_with('[')) expected(text("':' or '{' after ", quote(name)));
    if (take('[')) {
      if (!at_message()) run_of(parent, name).is_list = true;
      while (!take(']')) {
        read_item(parent, name, depth);
        if (!take(',') && !rest_.starts_with(']')) expected("',' or ']'");
      }
    } else {
      read_item(parent, name, depth);
    }
    if (!take(',')) take(';');
  }

  // Neighbours of one name share a node, since explicit weights are millions of them.
  static Node& run_of(Node& parent, std::string_view name) {
    if (parent.fields.empty() || parent.fields.back().name != name || parent.fields.back().is_message)
      parent.fields.push_back({.name = name});
    return parent.fields.back();
  }

  void read_item(Node& parent, std::string_view name, int64_t depth) {
    if (++items_ % 1024 == 0) poll_interrupt();
    if (at_message()) return parent.fields.push_back(read_message(name, depth + 1));
    const Token token = read_token(name);
    run_of(parent, name).tokens.push_back(token);
  }

  Node read_message(std::string_view name, int64_t depth) {
    if (depth > limits().recipe_depth)
      mistake(rest_, "messages are nested deeper than the limit `recipe_depth`, ", limits().recipe_depth);
    const char closer = rest_[0] == '{' ? '}' : '>';
    take(rest_[0]);
    Node node{.name = name, .is_message = true};
    while (!take(closer)) {
      if (rest_.empty()) mistake(name, "this ", quote(name), " has no closing '", std::string(1, closer), "'");
      read_field(node, depth);
    }
    return node;
  }

  Token read_token(std::string_view name) {
    if (!starts_string(rest_)) {
      if (rest_.empty() || !is_word_character(rest_[0])) expected(text("a value for ", quote(name)));
      const std::string_view word = take_while(is_word_character);
      if (rest_.starts_with(':')) mistake(name, quote(name), " has no value");
      return {word};
    }
    const char *first = rest_.data(), *last = first;
    for (; starts_string(rest_); skip_space(rest_)) {  // adjacent strings are one
      require_utf8(take_piece(rest_));
      last = rest_.data();
    }
    return {{first, static_cast<size_t>(last - first)}};
  }

  std::string_view rest_;
  size_t items_ = 0;
};

template <class Names>
void allow_only(const Node& node, const Names& names) {
  for (const Node& field : node.fields) {
    if (std::find(names.begin(), names.end(), field.name) != names.end()) continue;
    std::string hint = suggestion(field.name, {names.begin(), names.end()});
    if (field.name == "operand" || field.name == "operation") hint = "; is a '}' missing before it?";
    mistake(field.name, node.name.empty() ? "a recipe" : quote(node.name), " has no field ", quote(field.name), hint);
  }
}

}  // namespace

std::string Token::word() const {
  if (!is_quoted()) return std::string(raw);
  std::string out;
  for (std::string_view rest = raw; !rest.empty(); skip_space(rest)) {
    for (std::string_view piece = take_piece(rest); !piece.empty();) {
      const size_t plain = std::min(piece.find('\\'), piece.size());
      out += piece.substr(0, plain);
      piece.remove_prefix(plain);
      if (!piece.empty()) take_escape(piece, out);
    }
  }
  return out;
}

std::string Token::string() const {
  if (!is_quoted()) mistake(raw, "a string needs quotes: \"", raw, "\"");
  return word();
}

bool Token::boolean() const {
  return blame(raw, [&] { return parse_bool(word()); });
}

float Token::real() const {
  return blame(raw, [&] { return parse_float(word()); });
}

int64_t Token::integer(int64_t minimum, int64_t maximum) const {
  // Protobuf would read it as octal, and a person means decimal.
  const std::string_view digits = raw.substr(raw[0] == '-');
  if (digits.size() > 1 && digits[0] == '0' && std::isdigit(static_cast<unsigned char>(digits[1])))
    mistake(raw, "a leading zero makes ", quote(raw), " ambiguous between octal and decimal; leave it out");
  return blame(raw, [&] { return parse_integer(word(), minimum, maximum); });
}

uint64_t Token::unsigned_integer() const {
  return blame(raw, [&] { return NumberFormat::of(TensorType::UINT64)->parse(word()); });
}

int64_t Token::enumerated(const EnumDef& values) const {
  const std::string name = word();
  if (const auto number = values.find(name)) return *number;
  for (const auto& entry : values.values)
    if (std::to_string(entry.second) == name) return entry.second;
  mistake(raw, "there is no ", values.name, " ", quote(name), suggestion(name, values.names()));
}

void Node::allow(const std::vector<std::string>& names) const { allow_only(*this, names); }
void Node::allow(std::initializer_list<std::string_view> names) const { allow_only(*this, names); }

const Node* Node::find(std::string_view field) const {
  for (const Node& node : fields)
    if (node.name == field) return &node;
  return nullptr;
}

std::vector<const Node*> Node::messages(std::string_view field) const {
  std::vector<const Node*> out;
  for (const Node& node : fields) {
    if (node.name != field) continue;
    if (!node.tokens.empty()) mistake(node.tokens[0].raw, quote(field), " takes fields in braces, not a value");
    if (node.is_message) out.push_back(&node);
  }
  return out;
}

std::vector<Token> Node::values(std::string_view field) const {
  std::vector<Token> out;
  for (const Node& node : fields) {
    if (node.name != field) continue;
    if (node.is_message) mistake(node.name, quote(field), " takes a value, not fields in braces");
    out.insert(out.end(), node.tokens.begin(), node.tokens.end());
  }
  return out;
}

const Node* Node::message(std::string_view field) const {
  const std::vector<const Node*> all = messages(field);
  if (all.size() > 1) mistake(all[1]->name, quote(field), " is given more than once");
  return all.empty() ? nullptr : all[0];
}

std::optional<Token> Node::value(std::string_view field) const {
  const std::vector<Token> all = values(field);
  if (all.size() > 1) mistake(all[1].raw, quote(field), " is given more than once");
  return all.empty() ? std::nullopt : std::optional(all[0]);
}

Token Node::required(std::string_view field) const {
  if (const auto token = value(field)) return *token;
  mistake(name, "this ", quote(name), " has no ", quote(field));
}

Node parse_proto_text(std::string_view contents) { return Parser(contents).parse(); }

std::string string_literal(std::string_view bytes) {
  std::string escaped;
  for (char c : bytes) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return '"' + printable(escaped) + '"';
}

}  // namespace circleopt::recipe
