// The regularisers of 3D LUTs, (N, 3, D, D, D), from the drop between each node and the next along each axis.
#include "sums.cuh"

// A block has one plane of one channel. `visit(node, places)` gets where each of the thread's nodes lies on the axes.
template <class Visit>
INLINE void for_each_node(int size, Visit visit) {
  for (int n = threadIdx.x; n < size * size; n += blockDim.x) {
    const int places[] = {n % size, n / size, int(blockIdx.x % size)};
    visit(Index(blockIdx.x) * size * size + n, places);
  }
}

INLINE float emphasis(int place, Index size) { return place == 0 || place == size - 2 ? 2.f : 1.f; }
INLINE float drops_per_axis(Index size) { return 3.f * size * size * (size - 1); }

// `sums` has a pair for each warp, which the caller adds up. So there are no atomics.
KERNEL drops_forward(const float* luts, Index size, float* sums) {
  float roughness = 0, reversals = 0;
  for_each_node(size, [&](Index node, const int* places) {
#pragma unroll
    for (int axis = 0, step = 1; axis < 3; ++axis, step *= size) {
      if (places[axis] + 1 == size) continue;
      const float drop = luts[node] - luts[node + step];
      roughness += emphasis(places[axis], size) * drop * drop;
      reversals += drop < 0 ? 0.f : drop;
    }
  });
  roughness = warp_sum(roughness), reversals = warp_sum(reversals);
  if (threadIdx.x % 32) return;
  float* const pair = sums + (Index(blockIdx.x) * blockDim.x + threadIdx.x) / 32 * 2;
  pair[0] = roughness / drops_per_axis(size), pair[1] = reversals / drops_per_axis(size);
}

KERNEL drops_backward(const float* luts, Index size, const float* grad, float* out) {
  const float* of_lut = grad + blockIdx.x / (3 * size) * 2;
  const auto slope = [&](int place, float drop) {
    return 2 * emphasis(place, size) * of_lut[0] * drop + (drop > 0 ? of_lut[1] : 0.f);
  };
  for_each_node(size, [&](Index node, const int* places) {
    float sum = 0;
#pragma unroll
    for (int axis = 0, step = 1; axis < 3; ++axis, step *= size) {
      if (places[axis] + 1 < size) sum += slope(places[axis], luts[node] - luts[node + step]);
      if (places[axis] > 0) sum -= slope(places[axis] - 1, luts[node - step] - luts[node]);
    }
    out[node] = sum / drops_per_axis(size);
  });
}
