// Adding up gradients: first within a warp, and only then in memory. Every lane of a warp must take part.
#pragma once

#include "pixels.cuh"

constexpr unsigned kAllLanes = 0xFFFFFFFF;

// Lane 0 gets the total.
INLINE float warp_sum(float value) {
#pragma unroll
  for (int step = 16; step; step /= 2) value += __shfl_down_sync(kAllLanes, value, step);
  return value;
}

// Neighbouring lanes with the same key. In a photo, long runs of pixels share a cell of a table.
struct Runs {
  bool is_first;
  int following;  // Lanes of this run after this one.

  __device__ __forceinline__ explicit Runs(int key) {
    const int lane = threadIdx.x % 32, before = __shfl_up_sync(kAllLanes, key, 1);
    is_first = lane == 0 || key != before;
    const unsigned later_starts = __ballot_sync(kAllLanes, is_first) >> lane >> 1;
    following = later_starts ? __ffs(later_starts) - 1 : 31 - lane;
  }

  // A run's first lane gets its total.
  __device__ __forceinline__ float sum(float value) const {
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
      const float more = __shfl_down_sync(kAllLanes, value, step);
      if (step <= following) value += more;
    }
    return value;
  }
};

// Floats or, with a `scale`, fixed-point integers, whose sum does not depend on the order of the additions.
struct Sums {
  void* values;
  const double* scale;

  __device__ __forceinline__ void add(Index at, float value) const {
    if (scale)
      atomicAdd(static_cast<unsigned long long*>(values) + at, (unsigned long long)__double2ll_rn(value * *scale));
    else
      atomicAdd(static_cast<float*>(values) + at, value);
  }
};
