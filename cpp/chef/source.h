// Text files as people save them, and mistakes that know their place in one.
#pragma once

#include "support/error.h"

namespace circleopt::recipe {

// Thrown by the readers of recipes and rules, which know a place only as a pointer into the source's text.
struct Mistake {
  const char* place;
  std::string cause;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void mistake(std::string_view place, const Parts&... cause) {
  throw Mistake{place.data(), text(cause...)};
}

// Gives `place` to any Error of `work`.
template <class Work>
auto blame(std::string_view place, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    mistake(place, error.what());
  }
}

class Source {
 public:
  // `bytes` are UTF-8. `name` is for messages.
  Source(std::string_view bytes, std::string_view name);

  const std::string& name() const { return name_; }
  std::string_view contents() const { return contents_; }  // UTF-8, and every line end is \n
  std::string describe(const Mistake& found) const;        // "name:line:column: cause"

 private:
  std::string name_, contents_;
};

// Removes blanks from the front of `rest`, the no-break spaces that come with pasted text among them. Not line ends.
void skip_blanks(std::string_view& rest);
void append_utf8(std::string& out, uint32_t code);
void require_utf8(std::string_view part);               // of a source's text; else a Mistake
std::string describe_character(std::string_view rest);  // the first one, for "unexpected ..."

}  // namespace circleopt::recipe
