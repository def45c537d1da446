/* Single instructions of the DSP extension, which compilers do not find reliably. */
#ifndef CIRCLEOPT_SCALAR_DSP_H
#define CIRCLEOPT_SCALAR_DSP_H

#include "../portable/paths.h"

#define CO_SATURATE(value, bits)                                                    \
  __extension__({                                                                   \
    int32_t co_saturated;                                                           \
    __asm__("ssat %0, %1, %2" : "=r"(co_saturated) : "I"(bits), "r"(value) : "cc"); \
    co_saturated;                                                                   \
  })

CO_INLINE int32_t co_high_mul(int32_t a, int32_t b) {
  int32_t result;
  __asm__("smmulr %0, %1, %2" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

CO_INLINE int32_t co_high_mul_add(int32_t a, int32_t b, int32_t addend) {
  int32_t result;
  __asm__("smmlar %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(addend));
  return result;
}

/* Four bytes at any address. */
CO_INLINE uint32_t co_load_word(const void* from) {
  uint32_t word;
  __builtin_memcpy(&word, from, 4);
  return word;
}

/* Bytes 0 and 2 of a word, or bytes 1 and 3, sign-extended to its two halves. */
CO_INLINE uint32_t co_even_bytes(uint32_t word) {
  __asm__("sxtb16 %0, %1" : "=r"(word) : "r"(word));
  return word;
}

CO_INLINE uint32_t co_odd_bytes(uint32_t word) {
  __asm__("sxtb16 %0, %1, ror #8" : "=r"(word) : "r"(word));
  return word;
}

/* The low halves of two words as one word, or their high halves. That of `a` becomes the low one. */
CO_INLINE uint32_t co_low_halves(uint32_t a, uint32_t b) {
  __asm__("pkhbt %0, %1, %2, lsl #16" : "=r"(a) : "r"(a), "r"(b));
  return a;
}

CO_INLINE uint32_t co_high_halves(uint32_t a, uint32_t b) {
  __asm__("pkhtb %0, %2, %1, asr #16" : "=r"(a) : "r"(a), "r"(b));
  return a;
}

/* Adds the product of the low halves, that of the high halves, or both. */
CO_INLINE int32_t co_mul_add_both(uint32_t a, uint32_t b, int32_t sum) {
  __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

CO_INLINE int32_t co_mul_add_low(uint32_t a, uint32_t b, int32_t sum) {
  __asm__("smlabb %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

CO_INLINE int32_t co_mul_add_high(uint32_t a, uint32_t b, int32_t sum) {
  __asm__("smlatt %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

#endif
