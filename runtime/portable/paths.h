/* Chooses the tuned paths from the compiler's own macros. Define CO_PORTABLE to use plain C everywhere.
 *
 * Integer results are the same bits on every path. The kernels assume
 * two's complement, and that >> keeps the sign. */
#ifndef CIRCLEOPT_PATHS_H
#define CIRCLEOPT_PATHS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if !defined(CO_PORTABLE) && defined(__GNUC__) && defined(__thumb2__) && !defined(__ARM_BIG_ENDIAN)
#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 1)
#define CO_HELIUM 1 /* Cortex-M55 and M85 */
#endif
#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)
#define CO_HELIUM_FLOAT 1
#endif
#if defined(__ARM_FEATURE_DSP)
#define CO_DSP 1 /* Cortex-M4, M7 and M33 */
#endif
#if defined(CO_DSP) && !defined(CO_HELIUM)
#define CO_PAIRED_ROWS 1 /* Int8 matrices have the layout of cortex_m/matvec_int_dsp.h. */
#endif
#if defined(__ARM_FP) && (__ARM_FP & 4) && defined(__ARM_FEATURE_FMA)
#define CO_FPU 1
#endif
#endif

/* CO_INLINE is for the few instructions of an inner loop, which must not become calls under -Os. CO_OUTLINE is for a
 * loop that needs all the registers, and of which one copy in flash is enough. CO_ALIGNED goes on packed int8 weights,
 * which the tuned paths load by words. */
#if defined(__GNUC__)
#define CO_INLINE static inline __attribute__((always_inline, unused))
#define CO_OUTLINE static __attribute__((noinline, unused))
#define CO_ALIGNED __attribute__((aligned(4)))
#else
#define CO_INLINE static inline
#define CO_OUTLINE static inline
#define CO_ALIGNED
#endif

/* Packed matrices, and the arrays that go with their rows, are padded with zeros to a multiple of four. */
CO_INLINE int32_t co_padded(int32_t count) { return (count + 3) & ~3; }

#endif
