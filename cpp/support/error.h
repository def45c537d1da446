// Errors, and the text that they are made of.
#pragma once

#include <concepts>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace circleopt {

// Anything that the user can mend: a bad file, a model that cannot run, an unknown pass.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Adds a part to a message. Other types join in by overloading it in this namespace.
void append(std::string& out, std::string_view part);
void append(std::string& out, double part);
void append(std::string& out, const std::vector<int64_t>& part);  // [2, ?, 3]: a shape
template <std::integral T>
void append(std::string& out, T part) {
  out += std::to_string(part);
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Error(text(parts...));
}

template <class... Parts>
void check(bool holds, const Parts&... parts) {
  if (!holds) [[unlikely]]
    fail(parts...);
}

// A name from a file, with control characters and broken UTF-8 escaped, so that it is safe on a terminal.
std::string printable(std::string_view name);
std::string quote(std::string_view name);  // printable, in single quotes

// "; did you mean 'x'?" for the candidate nearest to `word`, or nothing if none is near.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace circleopt
