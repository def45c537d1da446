#include "chef/source.h"

#include <algorithm>

namespace circleopt::recipe {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

// Of the well-formed character at the start of `rest`, or 0.
size_t character_length(std::string_view rest) {
  const auto lead = static_cast<unsigned char>(rest[0]);
  const size_t length = lead < 0x80 ? 1 : lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
  if (length == 0 || length > rest.size()) return 0;
  return std::all_of(rest.begin() + 1, rest.begin() + length, continues_character) ? length : 0;
}

}  // namespace

Source::Source(std::string_view bytes, std::string_view name) : name_(printable(name)) {
  if (bytes.size() >= 8 && (bytes.substr(4, 4) == "TFL3" || bytes.substr(4, 4) == "CIR0") && bytes[3] == 0)
    fail(name_, ": this is a model, where text is needed");
  check(bytes.substr(0, 8).find('\0') == bytes.npos, name_,
        ": this is not UTF-8 text, nor UTF-16 with a byte-order mark");
  if (bytes.ends_with('\x1a')) bytes.remove_suffix(1);  // DOS's end of file
  contents_.reserve(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i)
    if (bytes.substr(i, 2) != "\r\n") contents_ += bytes[i] == '\r' ? '\n' : bytes[i];
}

std::string Source::describe(const Mistake& found) const {
  const std::string_view before = contents().substr(0, found.place - contents_.data());
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const size_t column = 1 + line.size() - std::count_if(line.begin(), line.end(), continues_character);
  return text(name_, ":", 1 + std::count(before.begin(), before.end(), '\n'), ":", column, ": ", found.cause);
}

void skip_blanks(std::string_view& rest) {
  constexpr std::string_view kBlanks[] = {" ", "\t", "\f", "\v", "\xc2\xa0", kByteOrderMark};
  for (size_t before = 0; before != rest.size();) {
    before = rest.size();
    for (std::string_view blank : kBlanks)
      if (rest.starts_with(blank)) rest.remove_prefix(blank.size());
  }
}

void append_utf8(std::string& out, uint32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(more ? 0xff80 >> more | code >> 6 * more : code);
  for (int i = more; i--;) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

void require_utf8(std::string_view part) {
  for (size_t length; !part.empty(); part.remove_prefix(length))
    if (!(length = character_length(part)))
      mistake(part, "the byte ", printable(part.substr(0, 1)), " is not UTF-8; save the file as UTF-8");
}

std::string describe_character(std::string_view rest) {
  if (rest.empty()) return "end of the file";
  if (rest[0] == '\n') return "end of the line";
  const std::string_view character = rest.substr(0, std::max<size_t>(1, character_length(rest)));
  const bool curly = character == "“" || character == "”" || character == "‘" || character == "’";
  return quote(character) + (curly ? " (use straight quotes)" : "");
}

}  // namespace circleopt::recipe
