/* co_finish_s8 of portable/layers_s8.h for a layer that `scales_down`. The loop is predicated on its tail. */
#ifndef CIRCLEOPT_FINISH_HELIUM_H
#define CIRCLEOPT_FINISH_HELIUM_H

#include <arm_mve.h>

#include "../portable/paths.h"

/* clang-format off */
/* SCALE takes the sums in q0 and the mantissas in q1, loads the shifts, and leaves its result in q0. */
#define CO_HELIUM_FINISH(SCALE)                                                                              \
  __asm__ volatile(                                                                                          \
      "dlstp.32 lr, %[count]\n"                                                                              \
      "1:\n"                                                                                                 \
      "vldrw.32 q0, [%[sums]], #16\n"                                                                        \
      "vldrw.32 q1, [%[mantissas]], #16\n"                                                                   \
      SCALE                                                                                                  \
      "vmax.s32 q0, q0, %q[low]\n"                                                                           \
      "vmin.s32 q0, q0, %q[high]\n"                                                                          \
      "vadd.i32 q0, q0, %[zero_point]\n"                                                                     \
      "vstrb.32 q0, [%[output]], #4\n"                                                                       \
      "letp lr, 1b\n"                                                                                        \
      : [sums] "+&r"(sums), [mantissas] "+&r"(mantissas), [shifts] "+&l"(shifts), [output] "+&l"(output)     \
      : [count] "r"(count), [zero_point] "r"(zero_point), [low] "w"(vdupq_n_s32(low)),                       \
        [high] "w"(vdupq_n_s32(high))                                                                        \
      : "lr", "q0", "q1", "q2", "memory")

/* VRSHL rounds ties upward. So to round once, it shifts the truncated product of the magnitude. To round twice, a
 * negative product is first made one less. */
CO_INLINE void co_scale_down_s8(int rounds_once, const int32_t* sums, const int32_t* mantissas, const int8_t* shifts,
                                int32_t count, int32_t low, int32_t high, int32_t zero_point, int8_t* output) {
  if (rounds_once) {
    CO_HELIUM_FINISH(
        "vabs.s32 q2, q0\n"
        "vqdmulh.s32 q2, q2, q1\n"
        "vldrb.s32 q1, [%[shifts]], #4\n"
        "vrshl.s32 q2, q2, q1\n"
        "vshr.s32 q0, q0, #31\n"
        "veor q2, q2, q0\n"
        "vsub.i32 q0, q2, q0\n");
  } else {
    CO_HELIUM_FINISH(
        "vqrdmulh.s32 q0, q0, q1\n"
        "vshr.s32 q2, q0, #31\n"
        "vadd.i32 q0, q0, q2\n"
        "vldrb.s32 q1, [%[shifts]], #4\n"
        "vrshl.s32 q0, q0, q1\n");
  }
}
/* clang-format on */

#endif
