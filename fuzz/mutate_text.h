// Edits to recipes and rule files that keep their syntax.
#pragma once

#include <algorithm>
#include <cctype>

#include "harness.h"

namespace circleopt::fuzz {

// Replaces a word or a number, or drops or repeats lines. Half of the time, libFuzzer changes bytes instead.
inline size_t mutate_text(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Dice dice(seed);
  if (size == 0 || dice.one_in(2)) return LLVMFuzzerMutate(data, size, max_size);
  std::string source(as_text(data, size));
  const bool by_lines = dice.one_in(3);
  const auto inside = [&](unsigned char c) { return by_lines ? c != '\n' : std::isalnum(c) || c == '_' || c == '-'; };
  const auto any_piece = [&] {
    size_t begin = dice.below(size);
    while (begin < size && !inside(source[begin])) ++begin;
    size_t end = begin;
    while (begin > 0 && inside(source[begin - 1])) --begin;
    while (end < size && inside(source[end])) ++end;
    return std::string_view(source).substr(begin, end - begin);
  };
  const std::string_view old = any_piece();
  std::string fresh(any_piece());
  if (by_lines) {
    fresh = dice.one_in(2) ? "" : text(old, "\n", fresh);
  } else if (old.find_first_not_of("-0123456789") == old.npos) {
    fresh = dice.one_in(4) ? text(dice.real()) : text(dice.integer());
  } else if (dice.one_in(2)) {
    const TableDef& table = option_tables()[dice.below(option_tables().size())];
    const char* const kEnums[] = {"TensorType", "BuiltinOperator"};
    fresh = table.fields.empty() ? dice.pick(enum_def(dice.pick(kEnums)).values).first : dice.pick(table.fields).name;
  }
  source.replace(old.data() - source.data(), old.size(), fresh);
  return std::copy_n(source.begin(), std::min(source.size(), max_size), data) - data;
}

}  // namespace circleopt::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  return circleopt::fuzz::mutate_text(data, size, max_size, seed);
}
