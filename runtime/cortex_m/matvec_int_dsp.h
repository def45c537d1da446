/* portable/matvec_int.h with SMLAD, which takes two products at once.
 *
 * SXTB16 widens bytes 0 and 2 of a word of weights, or 1 and 3. So the vector is first copied to the scratch memory
 * with each four elements in the order 0, 2, 1, 3. */
#ifndef CIRCLEOPT_MATVEC_INT_DSP_H
#define CIRCLEOPT_MATVEC_INT_DSP_H

#include "scalar_dsp.h"

/* clang-format off */
/* Adds to SUM the products of the four weights in WORD with the elements in EVEN and ODD. */
#define CO_DSP_WORD(SUM, WORD, EVEN, ODD)   \
  "sxtb16 r12, " WORD "\n"                  \
  "sxtb16 " WORD ", " WORD ", ror #8\n"     \
  "smlad " SUM ", r12, " EVEN ", " SUM "\n" \
  "smlad " SUM ", " WORD ", " ODD ", " SUM "\n"
#define CO_DSP_EIGHT(SUM, ADDRESS)   \
  "ldrd r2, r3, " ADDRESS "\n"       \
  CO_DSP_WORD(SUM, "r2", "r8", "r9") \
  CO_DSP_WORD(SUM, "r3", "r10", "r11")

/* The loop needs all fourteen registers, so it saves them itself, and builds with a frame pointer too. */
CO_OUTLINE void co_matvec_shuffled(const int8_t* weights, int32_t rows, int32_t depth, const void* x,
                                   const int32_t* initial, int32_t* sums) {
  static const int32_t zeros[4] = {0, 0, 0, 0};
  const uintptr_t padded = (uintptr_t)co_padded(depth);
  const uintptr_t arguments[7] = {
      (uintptr_t)x, (uintptr_t)(initial ? initial : zeros), initial ? 16u : 0u, (uintptr_t)sums, padded / 16,
      padded % 16, (uintptr_t)(sums + rows)};
  register const int8_t* r0 __asm__("r0") = weights;
  register const uintptr_t* r1 __asm__("r1") = arguments;
  __asm__ volatile(
      "push {r4-r11}\n"
      "ldm r1, {r1, r2, r3, r8, r9, r10, r11}\n"
      "push {r1, r2, r3, r8, r9, r10, r11, r12}\n"
      "1:\n"                         /* a block: the sums are r4 to r7 */
      "ldm sp, {r1, r2, r3, r8, lr}\n"
      "ldm r2, {r4-r7}\n"
      "add r2, r3\n"
      "str r2, [sp, #4]\n"
      "cmp lr, #0\n"
      "beq 3f\n"
      "2:\n"                         /* 16 columns */
      "ldm r1!, {r8-r11}\n"
      CO_DSP_EIGHT("r4", "[r0], #64")
      CO_DSP_EIGHT("r5", "[r0, #-48]")
      CO_DSP_EIGHT("r6", "[r0, #-32]")
      CO_DSP_EIGHT("r7", "[r0, #-16]")
      "ldm r1!, {r8-r11}\n"
      CO_DSP_EIGHT("r4", "[r0, #-56]")
      CO_DSP_EIGHT("r5", "[r0, #-40]")
      CO_DSP_EIGHT("r6", "[r0, #-24]")
      CO_DSP_EIGHT("r7", "[r0, #-8]")
      "subs lr, #1\n"
      "bne 2b\n"
      "3:\n"
      "ldr r10, [sp, #20]\n"         /* the distance between the rows of the last columns */
      "movs lr, r10\n"
      "beq 5f\n"
      "add r11, r10, r10, lsl #1\n"
      "4:\n"                         /* 4 columns */
      "ldm r1!, {r8, r9}\n"
      "ldr r2, [r0, r11]\n"
      "ldr r3, [r0, r10, lsl #1]\n"
      CO_DSP_WORD("r7", "r2", "r8", "r9")
      CO_DSP_WORD("r6", "r3", "r8", "r9")
      "ldr r2, [r0, r10]\n"
      "ldr r3, [r0], #4\n"
      CO_DSP_WORD("r5", "r2", "r8", "r9")
      CO_DSP_WORD("r4", "r3", "r8", "r9")
      "subs lr, #4\n"
      "bne 4b\n"
      "add r0, r11\n"
      "5:\n"
      "ldr r2, [sp, #12]\n"
      "ldr r3, [sp, #24]\n"
      "stm r2!, {r4-r7}\n"
      "str r2, [sp, #12]\n"
      "cmp r2, r3\n"
      "bne 1b\n"
      "add sp, #32\n"
      "pop {r4-r11}\n"
      : "+r"(r0), "+r"(r1)
      :
      : "r2", "r3", "r12", "lr", "cc", "memory");
}
/* clang-format on */

/* Two int16 values, which may lie in memory of any type. */
typedef uint32_t __attribute__((may_alias)) co_halves;

/* The padding of the last four elements meets weights of zero, so it may hold anything. */
CO_INLINE int32_t co_shuffled_place(int32_t k) { return (k & ~3) | (k & 1) << 1 | (k & 2) >> 1; }

static inline void co_matvec_s16(const int8_t* weights, int32_t rows, int32_t depth, const int16_t* x,
                                 const int32_t* initial, int32_t* sums, void* scratch) {
  co_halves* to = (co_halves*)scratch;
  for (const int16_t *from = x, *end = x + (depth & ~3); from != end; from += 4, to += 2) {
    const uint32_t first = co_load_word(from), second = co_load_word(from + 2);
    __asm__("pkhbt %0, %1, %2, lsl #16" : "=r"(to[0]) : "r"(first), "r"(second));
    __asm__("pkhtb %0, %2, %1, asr #16" : "=r"(to[1]) : "r"(first), "r"(second));
  }
  for (int32_t k = depth & ~3; k < depth; ++k) ((int16_t*)scratch)[co_shuffled_place(k)] = x[k];
  co_matvec_shuffled(weights, rows, depth, scratch, initial, sums);
}

static inline void co_matvec_s8(const int8_t* weights, int32_t rows, int32_t depth, const int8_t* x,
                                const int32_t* initial, int32_t* sums, void* scratch) {
  co_halves* to = (co_halves*)scratch;
  for (const int8_t *from = x, *end = x + (depth & ~3); from != end; from += 4, to += 2) {
    const uint32_t word = co_load_word(from);
    to[0] = co_even_bytes(word);
    to[1] = co_odd_bytes(word);
  }
  for (int32_t k = depth & ~3; k < depth; ++k) ((int16_t*)scratch)[co_shuffled_place(k)] = x[k];
  co_matvec_shuffled(weights, rows, depth, scratch, initial, sums);
}

#endif
