/* Between stored values and real numbers: real = scale * (stored - zero_point). */
#ifndef CIRCLEOPT_REAL_H
#define CIRCLEOPT_REAL_H

#include <math.h>

#include "element.h"
#include "fixed_point.h"

CO_INLINE float co_dequantize(int32_t stored, float scale, int32_t zero_point) {
  return scale * (float)(stored - zero_point);
}

/* Ties go away from zero, and a NaN gives the zero point. The range has at most 16 bits. */
static inline int32_t co_quantize(float real, float scale, int32_t zero_point, int32_t low, int32_t high) {
  const float steps = real / scale;
  if (!(fabsf(steps) < 131072.0f)) return steps > 0 ? high : steps < 0 ? low : co_clamp(zero_point, low, high);
  /* The same as roundf, which is a call on most microcontrollers. */
  const int32_t whole = (int32_t)steps;
  const float rest = steps - (float)whole;
  return co_clamp(whole + (rest >= 0.5f) - (rest <= -0.5f) + zero_point, low, high);
}

typedef struct {
  co_type type;
  float scale; /* Unused for CO_FLOAT32, like the zero point. */
  int32_t zero_point;
} co_format;

CO_INLINE float co_load_real(const co_format* format, const void* array, int32_t index) {
  if (format->type == CO_FLOAT32) return ((const float*)array)[index];
  return co_dequantize(co_load_int(format->type, array, index), format->scale, format->zero_point);
}

CO_INLINE void co_store_real(const co_format* format, void* array, int32_t index, float real) {
  const co_type type = format->type;
  if (type == CO_FLOAT32) {
    ((float*)array)[index] = real;
  } else {
    co_store_int(type, array, index,
                 co_quantize(real, format->scale, format->zero_point, co_lowest(type), co_highest(type)));
  }
}

#endif
