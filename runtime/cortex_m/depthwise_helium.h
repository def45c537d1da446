/* The block of portable/depthwise_int.h. The widening multiplies take the even lanes or the odd ones, so the sums are
 * loaded and stored with the instructions that separate and interleave them. */
#ifndef CIRCLEOPT_DEPTHWISE_HELIUM_H
#define CIRCLEOPT_DEPTHWISE_HELIUM_H

#include "../portable/paths.h"

enum { CO_DEPTHWISE_BLOCK = 8 };

/* clang-format off */
/* LOAD gives eight elements of the image as int16. */
#define CO_HELIUM_DEPTHWISE(LOAD)                                                               \
  __asm__ volatile(                                                                             \
      "vld20.32 {q0, q1}, [%[bias]]\n"                                                          \
      "vld21.32 {q0, q1}, [%[bias]]\n"                                                          \
      "dls lr, %[count]\n"                                                                      \
      "1:\n"                                                                                    \
      "ldr r3, [%[taps]], #4\n"                                                                 \
      "vldrb.s16 q3, [%[weights]]\n"                                                            \
      "add r3, %[offset]\n"                                                                     \
      "add %[weights], %[stride]\n"                                                             \
      LOAD " q2, [r3]\n"                                                                        \
      "vmullb.s16 q4, q2, q3\n"                                                                 \
      "vadd.i32 q0, q0, q4\n"                                                                   \
      "vmullt.s16 q4, q2, q3\n"                                                                 \
      "vadd.i32 q1, q1, q4\n"                                                                   \
      "le lr, 1b\n"                                                                             \
      "vst20.32 {q0, q1}, [%[sums]]\n"                                                          \
      "vst21.32 {q0, q1}, [%[sums]]\n"                                                          \
      : [taps] "+&r"(taps), [weights] "+&l"(weights)                                            \
      : [count] "r"(count), [offset] "r"(channel * element_bytes), [stride] "r"(stride),        \
        [bias] "r"(bias), [sums] "r"(sums)                                                      \
      : "r3", "lr", "q0", "q1", "q2", "q3", "q4", "memory")
/* clang-format on */

CO_INLINE void co_depthwise_block(const void* const* taps, int32_t count, int32_t element_bytes, int32_t channel,
                                  const int8_t* weights, int32_t stride, const int32_t* bias, int32_t* sums) {
  if (element_bytes == 1) {
    CO_HELIUM_DEPTHWISE("vldrb.s16");
  } else {
    CO_HELIUM_DEPTHWISE("vldrh.16");
  }
}

#endif
