/* A window that slides along one axis of an image. */
#ifndef CIRCLEOPT_SLIDING_H
#define CIRCLEOPT_SLIDING_H

#include "paths.h"

typedef struct {
  int32_t input, output; /* The sizes of the axis. */
  int32_t size, stride;
  int32_t padding; /* Before the first element. */
} co_sliding;

#endif
