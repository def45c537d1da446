// What integer/kernels.h needs of AVX-512, but for add_pairs.
#pragma once

namespace circleopt::simd {
namespace {

constexpr int kPanelVectors = 4, kTileRows = 6;
using Wide = uint64_t __attribute__((vector_size(kVectorBytes)));

// GCC 12 takes the unmasked forms of these intrinsics for reads of an uninitialized value.
constexpr __mmask16 kEveryLane = 0xFFFF;

CIRCLEOPT_INLINE Wide multiply_even(Bits a, Bits b) {
  return Wide(_mm512_maskz_mul_epu32(0xFF, __m512i(a), __m512i(b)));
}

CIRCLEOPT_INLINE Ints widen(const int8_t* from) {
  return Ints(_mm512_maskz_cvtepi8_epi32(kEveryLane, load_as<__m128i>(from)));
}
CIRCLEOPT_INLINE Ints widen(const uint8_t* from) {
  return Ints(_mm512_maskz_cvtepu8_epi32(kEveryLane, load_as<__m128i>(from)));
}
CIRCLEOPT_INLINE Ints widen(const int16_t* from) {
  return Ints(_mm512_maskz_cvtepi16_epi32(kEveryLane, load_as<__m256i>(from)));
}
CIRCLEOPT_INLINE Ints widen(const uint16_t* from) {
  return Ints(_mm512_maskz_cvtepu16_epi32(kEveryLane, load_as<__m256i>(from)));
}

template <class T>
CIRCLEOPT_INLINE void narrow(T* to, Ints x) {
  if constexpr (sizeof(T) == 1) {
    const __m128i bytes = _mm512_maskz_cvtepi32_epi8(kEveryLane, __m512i(x));
    __builtin_memcpy(to, &bytes, sizeof bytes);
  } else {
    const __m256i halves = _mm512_maskz_cvtepi32_epi16(kEveryLane, __m512i(x));
    __builtin_memcpy(to, &halves, sizeof halves);
  }
}

}  // namespace
}  // namespace circleopt::simd
