// The one way to say that a rewrite cannot be proved. A decline leaves the model as it was, and its reason goes into
// the report. Every other Error in a rule ends the optimization, so that a bug never looks like a refusal.
#pragma once

#include "support/error.h"

namespace circleopt {

// Where nothing catches it, the user asked for what cannot be done, so it is also an Error.
struct Decline : Error {
  using Error::Error;
};

// What `decline` would return. It converts to any type, so `return decline(...)` is valid in every function.
struct Never {
  template <class T>
  operator T() const {
    __builtin_unreachable();
  }
};

// The reason completes "declined because ...", in a user's words.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] Never decline(const Parts&... reason) {
  throw Decline(text(reason...));
}

template <class... Parts>
void require(bool holds, const Parts&... reason) {
  if (!holds) [[unlikely]]
    decline(reason...);
}

}  // namespace circleopt
