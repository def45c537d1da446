#include "recurrent/lower/arithmetic.h"
#include "support/decline.h"

namespace circleopt {

std::unique_ptr<Arithmetic> integer_arithmetic(Builder&, const RecurrentLayer&) {
  return decline("it computes in integers");
}

}  // namespace circleopt
