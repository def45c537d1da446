/* The hottest loops of portable/recurrent_int.h. GCC 12 has no tail predication and no post-increment for their
 * intrinsic form, which takes up to twice the instructions. */
#ifndef CIRCLEOPT_RECURRENT_HELIUM_H
#define CIRCLEOPT_RECURRENT_HELIUM_H

#include "../portable/paths.h"

/* clang-format off */
CO_INLINE void co_add_scaled(const int32_t* products, int32_t shift, const int32_t* multipliers, const int32_t* initial,
                             int32_t* sums, int32_t count) {
  __asm__ volatile(
      "dlstp.32 lr, %[count]\n"
      "1:\n"
      "vldrw.32 q0, [%[products]], #16\n"
      "vshl.s32 q0, %[shift]\n"
      "vldrw.32 q1, [%[multipliers]], #16\n"
      "vrmulh.s32 q0, q0, q1\n"
      "vldrw.32 q1, [%[initial]], #16\n"
      "vadd.i32 q0, q0, q1\n"
      "vstrw.32 q0, [%[sums]], #16\n"
      "letp lr, 1b\n"
      : [products] "+&r"(products), [multipliers] "+&r"(multipliers), [initial] "+&r"(initial), [sums] "+&r"(sums)
      : [count] "r"(count), [shift] "r"(shift)
      : "lr", "q0", "q1", "memory");
}

CO_INLINE void co_blend_state(const int32_t* z, const int32_t* n, int32_t lost_bits, int16_t* state, int32_t units) {
  __asm__ volatile(
      "dlstp.32 lr, %[units]\n"
      "1:\n"
      "vldrh.s32 q0, [%[state]]\n"
      "vshl.i32 q0, q0, %[guard]\n"
      "vldrw.32 q1, [%[n]], #16\n"
      "vsub.i32 q0, q0, q1\n"
      "vldrw.32 q2, [%[z]], #16\n"
      "vrmulh.s32 q0, q0, q2\n"
      "vshl.s32 q1, %[to_product]\n"
      "vadd.i32 q0, q0, q1\n"
      "vrshl.s32 q0, %[to_state]\n"
      "vqmovnb.s32 q0, q0\n"
      "vstrh.32 q0, [%[state]], #8\n"
      "letp lr, 1b\n"
      : [z] "+&r"(z), [n] "+&r"(n), [state] "+&l"(state)
      : [units] "r"(units), [guard] "n"(CO_GUARD_BITS), [to_product] "r"(-lost_bits),
        [to_state] "r"(lost_bits - CO_GUARD_BITS)
      : "lr", "q0", "q1", "q2", "memory");
}

/* STORE narrows q0 further if it must, and stores it. */
#define CO_RECURRENT_OUTPUT(STORE)                                                            \
  __asm__ volatile(                                                                           \
      "vdup.32 q1, %[multiplier]\n"                                                           \
      "dlstp.32 lr, %[units]\n"                                                               \
      "1:\n"                                                                                  \
      "vldrh.s32 q0, [%[state]], #8\n"                                                        \
      "vshl.i32 q0, q0, #16\n"                                                                \
      "vrmulh.s32 q0, q0, q1\n"                                                               \
      "vrshl.s32 q0, %[shift]\n"                                                              \
      "vadd.i32 q0, q0, %[zero_point]\n"                                                      \
      "vqmovnb.s32 q0, q0\n"                                                                  \
      STORE                                                                                   \
      "letp lr, 1b\n"                                                                         \
      : [state] "+&l"(state), [output] "+&l"(output)                                          \
      : [units] "r"(layer->units), [multiplier] "r"(layer->output_multiplier),                \
        [shift] "r"(-layer->output_shift), [zero_point] "r"(layer->output_zero_point)         \
      : "lr", "q0", "q1", "memory");
#define CO_STORE_S8 "vqmovnb.s16 q0, q0\n vstrb.32 q0, [%[output]], #4\n"
#define CO_STORE_S16 "vstrh.32 q0, [%[output]], #8\n"
/* clang-format on */

#endif
