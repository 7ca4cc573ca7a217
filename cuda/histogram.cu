// Soft joint histograms. A value's share of a bin is the difference of two sigmoids, one at each of its edges.
#include "sums.cuh"

constexpr int kBins = 256, kReach = 4, kNearBins = 2 * kReach + 1;
constexpr float kSharpness = 2.5f;

// The bins around a value, of which some may lie beyond the histogram.
struct NearBins {
  int first;
  float above[kNearBins + 1];  // The sigmoid at each edge.

  __device__ __forceinline__ explicit NearBins(float value) {
    first = int(fminf(__saturatef(value) * kBins, kBins - 1)) - kReach;
#pragma unroll
    for (int n = 0; n <= kNearBins; ++n) above[n] = 1 / (1 + expf(kSharpness * (first + n - value * kBins)));
  }

  __device__ __forceinline__ bool has(int n) const { return first + n >= 0 && first + n < kBins; }
  __device__ __forceinline__ float share(int n) const { return above[n] - above[n + 1]; }
  // The share's derivative by the value.
  __device__ __forceinline__ float slope(int n) const {
    return kSharpness * kBins * share(n) * (1 - above[n] - above[n + 1]);
  }
};

// Calls `visit(cell, row, column)` for the cells around a pair of values in one of the batch's histograms.
template <class Visit>
INLINE void for_near_cells(Index histogram, const NearBins& rows, const NearBins& columns, Visit visit) {
  const Index corner = (histogram * kBins + rows.first) * kBins + columns.first;
#pragma unroll
  for (int n = 0; n < kNearBins; ++n)
#pragma unroll
    for (int k = 0; k < kNearBins; ++k)
      if (rows.has(n) && columns.has(k)) visit(corner + n * kBins + k, n, k);
}

KERNEL histogram_forward(Tensor<float> image, Tensor<float> other, Sums counts) {
  const Place at = place_in(image, 1);
  if (!at.count) return;
  for (int c = 0; c < 3; ++c) {
    const NearBins rows(address(image, at)[c * image.channel_stride]);
    const NearBins columns(address(other, at)[c * other.channel_stride]);
    for_near_cells(3 * at.image + c, rows, columns,
                   [&](Index cell, int n, int k) { counts.add(cell, rows.share(n) * columns.share(k)); });
  }
}

// The gradient of `image`.
KERNEL histogram_backward(Tensor<float> image, Tensor<float> other, const float* grad, Tensor<float> out) {
  const Place at = place_in(image, 1);
  if (!at.count) return;
  for (int c = 0; c < 3; ++c) {
    const NearBins rows(address(image, at)[c * image.channel_stride]);
    const NearBins columns(address(other, at)[c * other.channel_stride]);
    float sum = 0;
    for_near_cells(3 * at.image + c, rows, columns,
                   [&](Index cell, int n, int k) { sum += __ldg(grad + cell) * rows.slope(n) * columns.share(k); });
    address(out, at)[c * out.channel_stride] = sum;
  }
}
