/* The panels of portable/matvec_f32.h on a scalar floating-point unit. Compilers load one value at a time, where VLDM
 * loads eight. The weights are in s0 to s7, the vector in s8 to s11, and the sums from s16 on. */
#ifndef CIRCLEOPT_MATVEC_F32_FPU_H
#define CIRCLEOPT_MATVEC_F32_FPU_H

#include "../portable/paths.h"

/* clang-format off */
#define CO_FPU_FOUR(A, B, C, D, X)  \
  "vfma.f32 s" #A ", s0, " X "\n"   \
  "vfma.f32 s" #B ", s1, " X "\n"   \
  "vfma.f32 s" #C ", s2, " X "\n"   \
  "vfma.f32 s" #D ", s3, " X "\n"
#define CO_FPU_NEXT_FOUR(A, B, C, D, X) \
  "vfma.f32 s" #A ", s4, " X "\n"       \
  "vfma.f32 s" #B ", s5, " X "\n"       \
  "vfma.f32 s" #C ", s6, " X "\n"       \
  "vfma.f32 s" #D ", s7, " X "\n"
#define CO_FPU_WIDE_COLUMN(X)                                        \
  "vldm %[weights]!, {s0-s7}\n"                                      \
  CO_FPU_FOUR(16, 17, 18, 19, X) CO_FPU_NEXT_FOUR(20, 21, 22, 23, X) \
  "vldm %[weights]!, {s0-s7}\n"                                      \
  CO_FPU_FOUR(24, 25, 26, 27, X) CO_FPU_NEXT_FOUR(28, 29, 30, 31, X)
#define CO_FPU_NARROW_COLUMN(X) \
  "vldm %[weights]!, {s0-s3}\n" \
  CO_FPU_FOUR(16, 17, 18, 19, X)

/* Four columns at a time, and then one at a time. */
#define CO_FPU_PANEL(SUMS, COLUMN)                                                        \
  __asm__ volatile(                                                                       \
      "vldm %[initial], " SUMS "\n"                                                       \
      "subs %[depth], #4\n"                                                               \
      "blt 2f\n"                                                                          \
      "1:\n"                                                                              \
      "vldm %[x]!, {s8-s11}\n"                                                            \
      COLUMN("s8") COLUMN("s9") COLUMN("s10") COLUMN("s11")                               \
      "subs %[depth], #4\n"                                                               \
      "bge 1b\n"                                                                          \
      "2:\n"                                                                              \
      "adds %[depth], #4\n"                                                               \
      "beq 4f\n"                                                                          \
      "3:\n"                                                                              \
      "vldm %[x]!, {s8}\n"                                                                \
      COLUMN("s8")                                                                        \
      "subs %[depth], #1\n"                                                               \
      "bne 3b\n"                                                                          \
      "4:\n"                                                                              \
      "vstm %[sums], " SUMS "\n"                                                          \
      : [weights] "+&r"(weights), [x] "+&r"(x), [depth] "+&r"(depth)                      \
      : [initial] "r"(initial), [sums] "r"(sums)                                          \
      : "d0", "d1", "d2", "d3", "d4", "d5", "d8", "d9", "d10", "d11", "d12", "d13", "d14", "d15", "cc", "memory")
/* clang-format on */

CO_INLINE void co_wide_panel(const float* weights, int32_t depth, const float* x, const float* initial, float* sums) {
  CO_FPU_PANEL("{s16-s31}", CO_FPU_WIDE_COLUMN);
}

CO_INLINE void co_narrow_panel(const float* weights, int32_t depth, const float* x, const float* initial, float* sums) {
  CO_FPU_PANEL("{s16-s19}", CO_FPU_NARROW_COLUMN);
}

#endif
