/* Elements of any activation type, so that one kernel serves them all. The type comes from a constant descriptor, so a
 * compiler that inlines the kernel keeps only one branch. */
#ifndef CIRCLEOPT_ELEMENT_H
#define CIRCLEOPT_ELEMENT_H

#include "paths.h"

typedef enum { CO_FLOAT32, CO_INT8, CO_UINT8, CO_INT16 } co_type;

CO_INLINE int32_t co_lowest(co_type type) { return type == CO_INT8 ? INT8_MIN : type == CO_UINT8 ? 0 : INT16_MIN; }

CO_INLINE int32_t co_highest(co_type type) {
  return type == CO_INT8 ? INT8_MAX : type == CO_UINT8 ? UINT8_MAX : INT16_MAX;
}

CO_INLINE int32_t co_load_int(co_type type, const void* array, int32_t index) {
  if (type == CO_INT8) return ((const int8_t*)array)[index];
  if (type == CO_UINT8) return ((const uint8_t*)array)[index];
  return ((const int16_t*)array)[index];
}

/* The type must be able to hold the value. */
CO_INLINE void co_store_int(co_type type, void* array, int32_t index, int32_t value) {
  if (type == CO_INT16) {
    ((int16_t*)array)[index] = (int16_t)value;
  } else {
    ((uint8_t*)array)[index] = (uint8_t)value;
  }
}

#endif
