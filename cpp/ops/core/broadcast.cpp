#include "ops/core/broadcast.h"

namespace circleopt {

Broadcast::Broadcast(const Shape& a, const Shape& b, const Shape& out)
    : walk_({View(a).broadcast_to(out), View(b).broadcast_to(out), View(out)}) {}

}  // namespace circleopt
