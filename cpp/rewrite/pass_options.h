// The typed options of passes. A user's text is parsed once, before any pass runs; passes see only values.
#pragma once

#include <any>
#include <functional>
#include <map>

#include "support/error.h"

namespace circleopt {

// A flag with a value on the command line, and a key of `options` in Python. An option that is named like its pass is
// the flag's own value, and selects the pass.
struct OptionSpec {
  std::string name;
  std::string value_name;    // for the help; empty for a switch
  std::string default_text;  // as a user would type it
  std::string help;
  bool repeats = false;  // the values are joined by newlines
  std::function<std::any(std::string_view text)> parse;
};

// At file scope: const Option<int64_t> kLimit({"limit", "BYTES", "1024", "The help."}, parse_count);
// A parser's Error completes "--limit ...", as in "takes an integer, not 'x'".
template <class T>
struct Option : OptionSpec {
  Option(OptionSpec spec, T (*parser)(std::string_view text)) : OptionSpec(std::move(spec)) { parse = parser; }
};

class OptionValues {
 public:
  // A text that the option cannot take is an Error that names the flag.
  void set(const OptionSpec& option, std::string_view text);

  template <class T>
  void set_value(const Option<T>& option, T value) {
    given_[option.name] = std::move(value);
  }

  // The value given, else the default.
  template <class T>
  const T& operator[](const Option<T>& option) const {
    return std::any_cast<const T&>(value_of(option));
  }

  bool is_given(const OptionSpec& option) const { return given_.contains(option.name); }

 private:
  const std::any& value_of(const OptionSpec& option) const;

  std::map<std::string, std::any> given_;
  mutable std::map<std::string, std::any> defaults_;
};

int64_t parse_count(std::string_view text);  // an integer from 0 up
bool parse_switch(std::string_view text);
std::string parse_text(std::string_view text);
std::vector<std::string> parse_names(std::string_view text);  // between commas
std::vector<int32_t> parse_integers(std::string_view text);   // between commas

// The items between any of `separators`, less the spaces around them. An empty text has none.
std::vector<std::string> split_list(std::string_view list, std::string_view separators = ",");

}  // namespace circleopt
