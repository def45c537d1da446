/* The two hottest loops of portable/recurrent_int.h, four values at a time, since one LDM loads them all. */
#ifndef CIRCLEOPT_RECURRENT_DSP_H
#define CIRCLEOPT_RECURRENT_DSP_H

#include "../portable/tanh_table.h"

/* clang-format off */
CO_INLINE void co_add_scaled(const int32_t* products, int32_t shift, const int32_t* multipliers, const int32_t* initial,
                          int32_t* sums, int32_t count) {
  register const int32_t* r0 __asm__("r0") = products;
  register const int32_t* r1 __asm__("r1") = multipliers;
  register const int32_t* r2 __asm__("r2") = initial;
  register int32_t* r3 __asm__("r3") = sums;
  /* The low byte is the shift, which is all that LSL reads. Above it is the count, less one. */
  register int32_t r12 __asm__("r12") = (count - 1) << 8 | shift;
  __asm__ volatile(
      "push {r4-r11}\n"
      "1:\n"
      "ldm r2!, {r4-r7}\n"
      "ldm r0!, {r8, r9}\n"
      "ldm r1!, {r10, r11}\n"
      "lsl r8, r12\n"
      "lsl r9, r12\n"
      "smmlar r4, r8, r10, r4\n"
      "smmlar r5, r9, r11, r5\n"
      "ldm r0!, {r8, r9}\n"
      "ldm r1!, {r10, r11}\n"
      "lsl r8, r12\n"
      "lsl r9, r12\n"
      "smmlar r6, r8, r10, r6\n"
      "smmlar r7, r9, r11, r7\n"
      "stm r3!, {r4-r7}\n"
      "subs r12, #1024\n"
      "bge 1b\n"
      "pop {r4-r11}\n"
      : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r12)
      :
      : "cc", "memory");
}

CO_INLINE void co_apply_tanh(int32_t* x, int32_t count, int32_t shift_in, int32_t shift_out, int32_t offset) {
  register int32_t* r0 __asm__("r0") = x;
  register const int32_t* r1 __asm__("r1") = co_tanh_table();
  register int32_t r2 __asm__("r2") = shift_out;
  register int32_t r3 __asm__("r3") = offset;
  register int32_t r12 __asm__("r12") = (count - 1) << 8 | (CO_TANH_MAX_SHIFT - shift_in);
  __asm__ volatile(
      "push {r4-r9}\n"
      "1:\n"
      "ldm r0, {r4-r7}\n"
      ".irp x, r4, r5, r6, r7\n"
      "asr \\x, r12\n"
      "ssat \\x, #22, \\x\n"
      "asr r8, \\x, #13\n"
      "ldr r8, [r1, r8, lsl #2]\n"
      "ubfx \\x, \\x, #0, #13\n"
      "ubfx r9, r8, #0, #13\n"
      "mla \\x, \\x, r9, r8\n"
      "asr \\x, r2\n"
      "add \\x, r3\n"
      ".endr\n"
      "stm r0!, {r4-r7}\n"
      "subs r12, #1024\n"
      "bge 1b\n"
      "pop {r4-r9}\n"
      : "+r"(r0), "+r"(r12)
      : "r"(r1), "r"(r2), "r"(r3)
      : "cc", "memory");
}
/* clang-format on */

#endif
