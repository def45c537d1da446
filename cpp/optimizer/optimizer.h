// The released name of pipeline/pipeline.h, for programs that link the core.
#pragma once

#include "pipeline/pipeline.h"
