// What a kernel sees of CUDA, for a host compiler. driver.cpp runs the threads.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static  // Blocks run one after another.

struct float3 {
  float x, y, z;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct Coordinate {
  unsigned x;
};

extern "C" {
extern Coordinate threadIdx, blockIdx, blockDim;
void __syncthreads();
// Waits for the whole warp, and gives what each of its lanes passed.
const unsigned* exchange(unsigned mask, unsigned value);
}

using std::max;
using std::min;

template <class T>
T from_lane(unsigned mask, T value, int offset) {
  static_assert(sizeof(T) == 4);
  unsigned bits;
  std::memcpy(&bits, &value, 4);
  const unsigned* lanes = exchange(mask, bits);
  const unsigned source = threadIdx.x % 32 + offset;
  if (source < 32) std::memcpy(&value, lanes + source, 4);
  return value;
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int step) {
  return from_lane(mask, value, step);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int step) {
  return from_lane(mask, value, -step);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const unsigned* lanes = exchange(mask, vote);
  unsigned votes = 0;
  for (int lane = 0; lane < 32; ++lane) votes |= lanes[lane] << lane;
  return votes;
}

// A thread runs until it waits, so these need no lock.
template <class T>
void atomicAdd(T* at, T value) {
  *at += value;
}
inline int atomicMin(int* at, int value) { return std::exchange(*at, min(*at, value)); }
inline void atomicMax(int* at, int value) { *at = max(*at, value); }

template <class T>
T __ldg(const T* at) {
  return *at;
}
#define __ldcs __ldg
template <class T>
void __stcs(T* at, T value) {
  *at = value;
}

inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline float __saturatef(float value) { return std::fmin(std::fmax(value, 0.f), 1.f); }
inline long long __double2ll_rn(double value) { return std::llrint(value); }

inline float widen_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short narrow_to_half(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }

// Reads each argument at its declared size, as the driver does, so the sanitizer sees one that is too short.
template <class... Arguments, std::size_t... n>
void call(void (*kernel)(Arguments...), void** arguments, std::index_sequence<n...>) {
  kernel(*static_cast<Arguments*>(arguments[n])...);
}

template <class... Arguments>
void call(void (*kernel)(Arguments...), void** arguments) {
  call(kernel, arguments, std::index_sequence_for<Arguments...>());
}

#define ENTRY(kernel) \
  extern "C" void entry_##kernel(void** arguments) { call(kernel, arguments); }
