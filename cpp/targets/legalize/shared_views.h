// Keeps LiteRT from writing a result over a value that is still needed.
#pragma once

#include "targets/legalize/legalizer.h"

namespace circleopt {

bool has_endangered_view(const Model& model);
void separate_shared_views(Legalizer& legalizer);

}  // namespace circleopt
