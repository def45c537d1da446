// What the passes did, and what they declined to do.
#pragma once

#include <string>
#include <vector>

namespace circleopt {

struct Event {
  enum class Kind { kChanged, kDeclined, kWarning };
  Kind kind;
  std::string pass;
  std::string op;        // "WHILE", or empty if it is about the whole model
  std::string tensor;    // the operator's first output, printable
  std::string subgraph;  // its name, printable
  std::string message;   // what was made, or the reason
  bool is_loop = false;  // a declined loop is always shown, and fails `--strict`
};

struct Report {
  std::vector<Event> events;  // changes in the order in which they were made
  size_t ops_before = 0, ops_after = 0, subgraphs_before = 0, subgraphs_after = 0;
};

}  // namespace circleopt
