/* co_finish_s8 of portable/layers_s8.h for a convolution that `scales_down`. The loop is predicated on its tail. */
#ifndef CIRCLEOPT_FINISH_HELIUM_H
#define CIRCLEOPT_FINISH_HELIUM_H

#include "../portable/paths.h"

/* VRSHL rounds ties upward, so a negative product is first made one less. */
CO_INLINE void co_scale_down_s8(const int32_t* sums, const int32_t* mantissas, const int8_t* shifts, int32_t count,
                                int32_t low, int32_t high, int32_t zero_point, int8_t* output) {
  __asm__ volatile(
      "vdup.32 q2, %[low]\n"
      "vdup.32 q3, %[high]\n"
      "dlstp.32 lr, %[count]\n"
      "1:\n"
      "vldrw.32 q0, [%[sums]], #16\n"
      "vldrw.32 q1, [%[mantissas]], #16\n"
      "vqrdmulh.s32 q0, q0, q1\n"
      "vshr.s32 q1, q0, #31\n"
      "vadd.i32 q0, q0, q1\n"
      "vldrb.s32 q1, [%[shifts]], #4\n"
      "vrshl.s32 q0, q0, q1\n"
      "vmax.s32 q0, q0, q2\n"
      "vmin.s32 q0, q0, q3\n"
      "vadd.i32 q0, q0, %[zero_point]\n"
      "vstrb.32 q0, [%[output]], #4\n"
      "letp lr, 1b\n"
      : [sums] "+&r"(sums), [mantissas] "+&r"(mantissas), [shifts] "+&l"(shifts), [output] "+&l"(output)
      : [count] "r"(count), [low] "r"(low), [high] "r"(high), [zero_point] "r"(zero_point)
      : "lr", "q0", "q1", "q2", "q3", "memory");
}

#endif
