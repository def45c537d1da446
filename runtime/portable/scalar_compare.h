/* Comparisons of floats and of integers. */
#ifndef CIRCLEOPT_SCALAR_COMPARE_H
#define CIRCLEOPT_SCALAR_COMPARE_H

#include "paths.h"

CO_INLINE int co_less(float a, float b) { return a < b; }
CO_INLINE int co_less_equal(float a, float b) { return a <= b; }
CO_INLINE int co_greater(float a, float b) { return a > b; }
CO_INLINE int co_greater_equal(float a, float b) { return a >= b; }
CO_INLINE int co_equal(float a, float b) { return a == b; }
CO_INLINE int co_not_equal(float a, float b) { return a != b; }

CO_INLINE int co_int_less(int64_t a, int64_t b) { return a < b; }
CO_INLINE int co_int_less_equal(int64_t a, int64_t b) { return a <= b; }
CO_INLINE int co_int_greater(int64_t a, int64_t b) { return a > b; }
CO_INLINE int co_int_greater_equal(int64_t a, int64_t b) { return a >= b; }
CO_INLINE int co_int_equal(int64_t a, int64_t b) { return a == b; }
CO_INLINE int co_int_not_equal(int64_t a, int64_t b) { return a != b; }

#endif
