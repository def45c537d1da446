// What the records of the microcontroller runtimes share.
#pragma once

#include "targets/legalize/legalizer.h"

namespace circleopt {

// The lowering step. It removes the loops and rewrites the operators that the target cannot run, and refuses the rest.
void legalize_for_microcontroller(Legalizer& legalizer);

// Both runtimes ignore Buffer.offset, and then compute with whatever lies at the null address.
void store_data_in_flatbuffer(Legalizer& legalizer);

}  // namespace circleopt
