/* portable/matvec_int.h with VMLADAVA, which adds 16 products of int8, or 8 of int16, to an even core register.
 *
 * The vector's last columns stay in registers, with zeros after them, so the weights that are loaded past the end of a
 * row do no harm. The loops are assembly because GCC 12 spills the sums of their intrinsic form. */
#ifndef CIRCLEOPT_MATVEC_INT_HELIUM_H
#define CIRCLEOPT_MATVEC_INT_HELIUM_H

#include <arm_mve.h>

#include "../portable/paths.h"

/* clang-format off */
/* The loop over the blocks, whose sums are r4, r6, r8 and r10. COLUMNS takes 16 columns from r0 and the vector from r5.
 * TAIL takes the last columns, whose rows are r11 bytes apart, and may skip to the label 4. */
#define CO_HELIUM_MATVEC(COLUMNS, TAIL, ...)                                                    \
  static const int32_t zeros[4] = {0, 0, 0, 0};                                                 \
  const uintptr_t arguments[6] = {                                                              \
      (uintptr_t)sums, (uintptr_t)(initial ? initial : zeros), (uintptr_t)rows / 4,             \
      (uintptr_t)depth / 16, (uintptr_t)co_padded(depth & 15), initial ? 16u : 0u};             \
  register const int8_t* r0 __asm__("r0") = weights;                                            \
  register const void* r1 __asm__("r1") = x;                                                    \
  register const uintptr_t* r2 __asm__("r2") = arguments;                                       \
  __asm__ volatile(                                                                             \
      "push {r4-r11}\n"                                                                         \
      "ldm r2, {r2, r3, r7, r9, r11, r12}\n"                                                    \
      "1:\n"                                                                                    \
      "ldm r3, {r4, r6, r8, r10}\n"                                                             \
      "add r3, r12\n"                                                                           \
      "mov r5, r1\n"                                                                            \
      "wls lr, r9, 3f\n"                                                                        \
      "2:\n"                                                                                    \
      COLUMNS                                                                                   \
      "le lr, 2b\n"                                                                             \
      "3:\n"                                                                                    \
      "cmp r11, #0\n"                                                                           \
      "beq 4f\n"                                                                                \
      TAIL                                                                                      \
      "4:\n"                                                                                    \
      "stm r2!, {r4, r6, r8, r10}\n"                                                            \
      "subs r7, #1\n"                                                                           \
      "bne 1b\n"                                                                                \
      "pop {r4-r11}\n"                                                                          \
      : "+r"(r0), "+r"(r2)                                                                      \
      : "r"(r1), __VA_ARGS__                                                                    \
      : "r3", "r12", "lr", "q0", "q1", "cc", "memory")

CO_OUTLINE void co_matvec_s8(const int8_t* weights, int32_t rows, int32_t depth, const int8_t* x,
                             const int32_t* initial, int32_t* sums, void* scratch) {
  const int8x16_t last = vldrbq_z_s8(x + (depth & ~15), vctp8q((uint32_t)depth & 15));
  (void)scratch;
  CO_HELIUM_MATVEC(
      "vldrb.8 q0, [r5], #16\n"
      ".irp sum, r4, r6, r8, r10\n"
      "vldrb.8 q1, [r0], #16\n"
      "vmladava.s8 \\sum, q0, q1\n"
      ".endr\n",
      ".irp sum, r4, r6, r8, r10\n"
      "vldrb.8 q1, [r0]\n"
      "add r0, r11\n"
      "vmladava.s8 \\sum, %q[last], q1\n"
      ".endr\n",
      [last] "w"(last));
}

CO_OUTLINE void co_matvec_s16(const int8_t* weights, int32_t rows, int32_t depth, const int16_t* x,
                              const int32_t* initial, int32_t* sums, void* scratch) {
  const uint32_t left = (uint32_t)depth & 15, first = left < 8 ? left : 8;
  const int16x8_t low = vldrhq_z_s16(x + (depth & ~15), vctp16q(first));
  const int16x8_t high = vldrhq_z_s16(x + (depth & ~15) + first, vctp16q(left - first));
  (void)scratch;
  CO_HELIUM_MATVEC(
      "vldrh.16 q0, [r5], #16\n"
      ".irp sum, r4, r6, r8, r10\n"
      "vldrb.s16 q1, [r0], #16\n"
      "vmladava.s16 \\sum, q0, q1\n"
      ".endr\n"
      "vldrh.16 q0, [r5], #16\n"
      "vldrb.s16 q1, [r0, #-56]\n"
      "vmladava.s16 r4, q0, q1\n"
      "vldrb.s16 q1, [r0, #-40]\n"
      "vmladava.s16 r6, q0, q1\n"
      "vldrb.s16 q1, [r0, #-24]\n"
      "vmladava.s16 r8, q0, q1\n"
      "vldrb.s16 q1, [r0, #-8]\n"
      "vmladava.s16 r10, q0, q1\n",
      "cmp r11, #8\n"
      "bhi 5f\n"
      ".irp sum, r4, r6, r8, r10\n"
      "vldrb.s16 q1, [r0]\n"
      "add r0, r11\n"
      "vmladava.s16 \\sum, %q[low], q1\n"
      ".endr\n"
      "b 4f\n"
      "5:\n"
      ".irp sum, r4, r6, r8, r10\n"
      "vldrb.s16 q0, [r0]\n"
      "vmladava.s16 \\sum, %q[low], q0\n"
      "vldrb.s16 q1, [r0, #8]\n"
      "add r0, r11\n"
      "vmladava.s16 \\sum, %q[high], q1\n"
      ".endr\n",
      [low] "w"(low), [high] "w"(high));
}
/* clang-format on */

#endif
