/* The panels of portable/matvec_f32.h with Helium's VFMA, which takes its scalar from a core register. The loops are
 * assembly because GCC 12 spills the sums of their intrinsic form. */
#ifndef CIRCLEOPT_MATVEC_F32_HELIUM_H
#define CIRCLEOPT_MATVEC_F32_HELIUM_H

#include "../portable/paths.h"

/* clang-format off */
#define CO_HELIUM_COLUMN(SUMS, X)    \
  ".irp sum, " SUMS "\n"             \
  "vldrw.32 q4, [%[weights]], #16\n" \
  "vfma.f32 \\sum, q4, " X "\n"      \
  ".endr\n"

/* Four columns at a time, and then one at a time. */
#define CO_HELIUM_PANEL(SUMS, SUMS_AS_PAIRS)                                      \
  __asm__ volatile(                                                               \
      "vldm %[initial], " SUMS_AS_PAIRS "\n"                                      \
      "lsr lr, %[depth], #2\n"                                                    \
      "wls lr, lr, 2f\n"                                                          \
      "1:\n"                                                                      \
      "ldm %[x]!, {r6, r8, r10, r12}\n"                                           \
      CO_HELIUM_COLUMN(SUMS, "r6") CO_HELIUM_COLUMN(SUMS, "r8")                   \
      CO_HELIUM_COLUMN(SUMS, "r10") CO_HELIUM_COLUMN(SUMS, "r12")                 \
      "le lr, 1b\n"                                                               \
      "2:\n"                                                                      \
      "and lr, %[depth], #3\n"                                                    \
      "wls lr, lr, 4f\n"                                                          \
      "3:\n"                                                                      \
      "ldr r6, [%[x]], #4\n"                                                      \
      CO_HELIUM_COLUMN(SUMS, "r6")                                                \
      "le lr, 3b\n"                                                               \
      "4:\n"                                                                      \
      "vstm %[sums], " SUMS_AS_PAIRS "\n"                                         \
      : [weights] "+&r"(weights), [x] "+&r"(x)                                    \
      : [depth] "r"(depth), [initial] "r"(initial), [sums] "r"(sums)              \
      : "r6", "r8", "r10", "r12", "lr", "q0", "q1", "q2", "q3", "q4", "cc", "memory")
/* clang-format on */

CO_INLINE void co_wide_panel(const float* weights, int32_t depth, const float* x, const float* initial, float* sums) {
  CO_HELIUM_PANEL("q0, q1, q2, q3", "{d0-d7}");
}

CO_INLINE void co_narrow_panel(const float* weights, int32_t depth, const float* x, const float* initial, float* sums) {
  CO_HELIUM_PANEL("q0", "{d0-d1}");
}

#endif
