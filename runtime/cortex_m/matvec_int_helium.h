/* portable/matvec_int.h with VMLADAVA, which adds 16 products of int8, or 8 of int16, to an even core register.
 *
 * A strip's part of the vector stays in registers while all rows pass. In the last strip it has zeros after it, so the
 * weights that are loaded past the end of a row do no harm. The loops are assembly because GCC 12 spills the sums of
 * their intrinsic form. */
#ifndef CIRCLEOPT_MATVEC_INT_HELIUM_H
#define CIRCLEOPT_MATVEC_INT_HELIUM_H

#include <arm_mve.h>

#include "../portable/paths.h"

/* clang-format off */
/* One row of a strip. TYPE is that of the vector's elements, and a register holds LANES of them. */
#define CO_HELIUM_PRODUCT(TYPE, ADDRESS, X)  \
  "vldrb." TYPE " q0, " ADDRESS "\n"         \
  "vmladava." TYPE " \\sum, %q[" X "], q0\n"
#define CO_HELIUM_WHOLE_ROW(TYPE, LANES)                  \
  CO_HELIUM_PRODUCT(TYPE, "[%[weights]], #" LANES, "x0")  \
  CO_HELIUM_PRODUCT(TYPE, "[%[weights]], #" LANES, "x1")  \
  CO_HELIUM_PRODUCT(TYPE, "[%[weights]], #" LANES, "x2")  \
  CO_HELIUM_PRODUCT(TYPE, "[%[weights]], #" LANES, "x3")
#define CO_HELIUM_ROW_1(TYPE, LANES) \
  CO_HELIUM_PRODUCT(TYPE, "[%[weights]]", "x0") "add %[weights], %[stride]\n"
#define CO_HELIUM_ROW_2(TYPE, LANES) \
  CO_HELIUM_PRODUCT(TYPE, "[%[weights], #" LANES "]", "x1") CO_HELIUM_ROW_1(TYPE, LANES)
#define CO_HELIUM_ROW_3(TYPE, LANES) \
  CO_HELIUM_PRODUCT(TYPE, "[%[weights], #2 * " LANES "]", "x2") CO_HELIUM_ROW_2(TYPE, LANES)
#define CO_HELIUM_ROW_4(TYPE, LANES) \
  CO_HELIUM_PRODUCT(TYPE, "[%[weights], #3 * " LANES "]", "x3") CO_HELIUM_ROW_3(TYPE, LANES)

/* All rows of a strip, four at a time. */
#define CO_HELIUM_STRIP(ROW, X0, X1, X2, X3)                                         \
  __asm__ volatile(                                                                  \
      "dls lr, %[blocks]\n"                                                          \
      "1:\n"                                                                         \
      "ldm %[from], {r4, r6, r8, r10}\n"                                             \
      "add %[from], %[step]\n"                                                       \
      ".irp sum, r4, r6, r8, r10\n" ROW ".endr\n"                                    \
      "stm %[to]!, {r4, r6, r8, r10}\n"                                              \
      "le lr, 1b\n"                                                                  \
      : [weights] "+&l"(weights), [from] "+&r"(from), [to] "+&r"(to)                 \
      : [blocks] "r"(rows >> 2), [step] "r"(step), [stride] "r"(co_padded(depth)),   \
        [x0] "w"(X0), [x1] "w"(X1), [x2] "w"(X2), [x3] "w"(X3)                       \
      : "r4", "r6", "r8", "r10", "lr", "q0", "memory")

/* Register `index` of the vector, and the same where it may be the last. */
#define CO_HELIUM_WHOLE(index) vldrbq_s8(bytes + 16 * (index))
#define CO_HELIUM_LAST(index) vldrbq_z_s8(bytes + 16 * (index), vctp8q((uint32_t)(left - 16 * (index))))

#define CO_HELIUM_MATVEC(TYPE, LANES)                                                                          \
  static const int32_t zeros[4] = {0, 0, 0, 0};                                                                \
  const int32_t* from = initial ? initial : zeros;                                                             \
  int32_t step = initial ? 16 : 0;                                                                             \
  int32_t* to = sums;                                                                                          \
  const int8_t* bytes = (const int8_t*)x;                                                                      \
  (void)scratch;                                                                                               \
  while (depth >= 4 * LANES) {                                                                                 \
    CO_HELIUM_STRIP(CO_HELIUM_WHOLE_ROW(TYPE, #LANES), CO_HELIUM_WHOLE(0), CO_HELIUM_WHOLE(1),                 \
                    CO_HELIUM_WHOLE(2), CO_HELIUM_WHOLE(3));                                                   \
    depth -= 4 * LANES;                                                                                        \
    if (depth == 0) return;                                                                                    \
    bytes += 64;                                                                                               \
    from = to = sums;                                                                                          \
    step = 16;                                                                                                 \
  }                                                                                                            \
  const int32_t left = depth * (16 / LANES);                                                                   \
  const int8x16_t first = CO_HELIUM_LAST(0);                                                                   \
  if (left <= 16) {                                                                                            \
    CO_HELIUM_STRIP(CO_HELIUM_ROW_1(TYPE, #LANES), first, first, first, first);                                \
  } else if (left <= 32) {                                                                                     \
    CO_HELIUM_STRIP(CO_HELIUM_ROW_2(TYPE, #LANES), first, CO_HELIUM_LAST(1), first, first);                    \
  } else if (left <= 48) {                                                                                     \
    CO_HELIUM_STRIP(CO_HELIUM_ROW_3(TYPE, #LANES), first, CO_HELIUM_WHOLE(1), CO_HELIUM_LAST(2), first);       \
  } else {                                                                                                     \
    CO_HELIUM_STRIP(CO_HELIUM_ROW_4(TYPE, #LANES), first, CO_HELIUM_WHOLE(1), CO_HELIUM_WHOLE(2),              \
                    CO_HELIUM_LAST(3));                                                                        \
  }

CO_OUTLINE void co_matvec_s8(const int8_t* weights, int32_t rows, int32_t depth, const int8_t* x,
                             const int32_t* initial, int32_t* sums, void* scratch) {
  CO_HELIUM_MATVEC("s8", 16)
}

CO_OUTLINE void co_matvec_s16(const int8_t* weights, int32_t rows, int32_t depth, const int16_t* x,
                              const int32_t* initial, int32_t* sums, void* scratch) {
  CO_HELIUM_MATVEC("s16", 8)
}
/* clang-format on */

#endif
