/* portable/matvec_int.h with SMLAD, which adds two products of int16 at once: three instructions for four products.
 *
 * Widening four int8 weights takes two SXTB16, and here one of them is saved. The weights of two rows, a and b, share
 * an int16 as 256 * b + (a + 128). SMLAD multiplies that as it is, and again after SXTB16 has left only b:
 *
 *   mixed = 256 * sum(b * x) + sum(a * x) + 128 * sum(x)        upper = sum(b * x)
 *
 * `mixed` may wrap, but sum(a * x) fits in 32 bits, so subtracting the other two terms gives it exactly.
 *
 * The matrix is packed in blocks of four rows, whose columns are padded to a multiple of four. Each two columns of a
 * block are two words. With r0 to r3 for the rows, and ' for the second column, their bytes are:
 *
 *   r0 + 128, r1, r0' + 128, r1'      r2 + 128, r3, r2' + 128, r3' */
#ifndef CIRCLEOPT_MATVEC_INT_DSP_H
#define CIRCLEOPT_MATVEC_INT_DSP_H

#include "scalar_dsp.h"

/* clang-format off */
#define CO_DSP_WORD(MIXED, UPPER, WORD, X)          \
  "smlad " MIXED ", " WORD ", " X ", " MIXED "\n"   \
  "sxtb16 " WORD ", " WORD ", ror #8\n"             \
  "smlad " UPPER ", " WORD ", " X ", " UPPER "\n"

/* `x` is aligned and padded with zeros, and `total` is its sum. The loop needs all fourteen registers, so it saves
 * them itself, and builds with a frame pointer too. It is unrolled to 8 groups of four columns, and a row enters its
 * first round part of the way in. */
CO_OUTLINE void co_matvec_paired(const int8_t* weights, int32_t rows, int32_t depth, const void* x, int32_t total,
                                 const int32_t* initial, int32_t* sums) {
  enum { CODE_BYTES_OF_A_GROUP = 56 };
  const uintptr_t groups = (uintptr_t)co_padded(depth) / 4, offset = (0u - (uintptr_t)total) * 128;
  uintptr_t frame[9] = {(uintptr_t)x, (0u - groups) % 8 * CODE_BYTES_OF_A_GROUP, (uintptr_t)initial,
                        offset, 0, offset, 0, (uintptr_t)(sums + rows), groups};
  register const int8_t* r0 __asm__("r0") = weights;
  register uintptr_t* r1 __asm__("r1") = frame;
  register int32_t* r2 __asm__("r2") = sums;
  __asm__ volatile(
      ".balign 4\n"                   /* ADR counts from an aligned address, so the linker must keep the alignment */
      "push {r4-r11}\n"
      "mov lr, r2\n"
      "ldm r1, {r1-r8, r12}\n"
      "adr.w r9, 2f\n"
      "add r2, r9\n"
      "push {r1-r8, r12}\n"
      "1:\n"                          /* a block: r4 and r6 are mixed sums, r5 and r7 upper ones */
      "cbz r3, 4f\n"
      "ldm r3!, {r8-r11}\n"
      "str r3, [sp, #8]\n"
      "add r4, r8\n"
      "add r4, r4, r9, lsl #8\n"
      "mov r5, r9\n"
      "add r6, r10\n"
      "add r6, r6, r11, lsl #8\n"
      "mov r7, r11\n"
      "4:\n"
      "mov pc, r2\n"
      "2:\n"
      ".rept 8\n"
      "ldm.w r1!, {r2, r3}\n"
      "ldm.w r0!, {r8-r11}\n"
      CO_DSP_WORD("r4", "r5", "r8", "r2")
      CO_DSP_WORD("r6", "r7", "r9", "r2")
      CO_DSP_WORD("r4", "r5", "r10", "r3")
      CO_DSP_WORD("r6", "r7", "r11", "r3")
      ".endr\n"
      "subs r12, #8\n"
      "bgt 2b\n"
      "sub r4, r4, r5, lsl #8\n"
      "sub r6, r6, r7, lsl #8\n"
      "stm lr!, {r4-r7}\n"
      "ldm sp, {r1-r8, r12}\n"
      "cmp lr, r8\n"
      "bne 1b\n"
      "add sp, #36\n"
      "pop {r4-r11}\n"
      : "+r"(r0), "+r"(r1), "+r"(r2)
      :
      : "r3", "r12", "lr", "cc", "memory");
}
/* clang-format on */

/* Two int16 values, which may lie in memory of any type. */
typedef uint32_t __attribute__((may_alias)) co_halves;

/* These two write four elements of the vector, and return `total` plus their sum. */
CO_INLINE int32_t co_store_halves(co_halves* to, uint32_t first, uint32_t second, int32_t total) {
  to[0] = first;
  to[1] = second;
  return co_mul_add_both(second, 0x10001, co_mul_add_both(first, 0x10001, total));
}

CO_INLINE int32_t co_store_bytes(co_halves* to, uint32_t word, int32_t total) {
  const uint32_t even = co_even_bytes(word), odd = co_odd_bytes(word);
  return co_store_halves(to, co_low_halves(even, odd), co_high_halves(even, odd), total);
}

CO_OUTLINE void co_matvec_s16(const int8_t* weights, int32_t rows, int32_t depth, const int16_t* x,
                              const int32_t* initial, int32_t* sums, void* scratch) {
  co_halves* to = (co_halves*)scratch;
  int32_t total = 0;
  for (const int16_t* end = x + (depth & ~3); x != end; x += 4, to += 2)
    total = co_store_halves(to, co_load_word(x), co_load_word(x + 2), total);
  if (depth & 3) {
    const uint32_t last = depth & 1 ? (uint16_t)x[depth & 2] : 0;
    total = depth & 2 ? co_store_halves(to, co_load_word(x), last, total) : co_store_halves(to, last, 0, total);
  }
  co_matvec_paired(weights, rows, depth, scratch, total, initial, sums);
}

CO_OUTLINE void co_matvec_s8(const int8_t* weights, int32_t rows, int32_t depth, const int8_t* x,
                             const int32_t* initial, int32_t* sums, void* scratch) {
  co_halves* to = (co_halves*)scratch;
  int32_t total = 0;
  for (const int8_t* end = x + (depth & ~3); x != end; x += 4, to += 2)
    total = co_store_bytes(to, co_load_word(x), total);
  if (depth & 3) {
    uint32_t word = 0;
    for (int32_t k = depth & 3; k-- > 0;) word = word << 8 | (uint8_t)x[k];
    total = co_store_bytes(to, word, total);
  }
  co_matvec_paired(weights, rows, depth, scratch, total, initial, sums);
}

#endif
