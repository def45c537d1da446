// Compiles the functions between CIRCLEOPT_BEGIN_TARGET and CIRCLEOPT_END_TARGET for an instruction set. A variant's
// file includes this first, so that every header with inline functions of its own is read before that.
#pragma once

#include <utility>

#include "simd/variant.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define CIRCLEOPT_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define CIRCLEOPT_BEGIN_TARGET(features) \
  CIRCLEOPT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define CIRCLEOPT_END_TARGET _Pragma("clang attribute pop")
#else
#define CIRCLEOPT_BEGIN_TARGET(features) _Pragma("GCC push_options") CIRCLEOPT_PRAGMA(GCC target(features))
#define CIRCLEOPT_END_TARGET _Pragma("GCC pop_options")
#endif
