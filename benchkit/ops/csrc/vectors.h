// The registers of AVX2 and AVX-512 by name, for loops that the compiler does not keep in them by itself.
#pragma once

#include "pixels.h"

#ifdef __AVX2__
namespace {

#ifdef __AVX512F__
constexpr int kLanes = 16;
#else
constexpr int kLanes = 8;
#endif
using Vector = float __attribute__((vector_size(4 * kLanes), may_alias));
using Unaligned = float __attribute__((vector_size(4 * kLanes), may_alias, aligned(4)));
using Indices = int __attribute__((vector_size(4 * kLanes), may_alias));

// For NaN, `larger` and `smaller` give `b`, and `rectified` gives NaN.
#ifdef __AVX512F__
inline Vector larger(Vector a, float b) { return _mm512_maskz_max_ps(0xFFFF, a, _mm512_set1_ps(b)); }
inline Vector smaller(Vector a, float b) { return _mm512_maskz_min_ps(0xFFFF, a, _mm512_set1_ps(b)); }
inline Vector rectified(Vector a) { return _mm512_maskz_max_ps(0xFFFF, Vector{}, a); }
inline bool all_are(Indices a, int b) { return !_mm512_cmpneq_epi32_mask(__m512i(a), _mm512_set1_epi32(b)); }
#else
inline Vector larger(Vector a, float b) { return _mm256_max_ps(a, _mm256_set1_ps(b)); }
inline Vector smaller(Vector a, float b) { return _mm256_min_ps(a, _mm256_set1_ps(b)); }
inline Vector rectified(Vector a) { return _mm256_max_ps(Vector{}, a); }
inline bool all_are(Indices a, int b) { return _mm256_movemask_ps(Vector(a == b)) == 0xFF; }
#endif

inline const Vector* vectors(const float* aligned) { return reinterpret_cast<const Vector*>(aligned); }
inline Vector* vectors(float* aligned) { return reinterpret_cast<Vector*>(aligned); }

}  // namespace
#endif
