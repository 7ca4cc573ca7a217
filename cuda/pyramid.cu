// A pyramid's reduction, of an image and of its lookup in a LUT.
#include "lattice.cuh"
#include "strips.cuh"

// Without repeating the edge, and as often as a short side needs.
INLINE Index mirrored(Index at, Index side) {
  if (at >= 0 && at < side) return at;
  const Index period = side > 1 ? 2 * side - 2 : 1;
  at = (at + 2 * period) % period;
  return at < side ? at : period - at;
}

INLINE float finite_or_clamped(float value) { return value - value == 0 ? value : __saturatef(value); }

INLINE float3 binomial(float3 a, float3 b, float3 c, float3 d, float3 e) {
  return c * (6.f / 16) + (b + d) * (4.f / 16) + (a + e) * (1.f / 16);
}

// `out` is (B, 3, h, w), or with a lattice (B, 6, h, w). A thread reads the two columns that start at its result.
KERNEL reduce_level(Image image, Lattice lattice, float* out) {
  __shared__ float3 sums[4][kStripThreads];  // The even column and the odd, and then both after the lookup.
  const Index height = (image.height + 1) / 2, width = (image.width + 1) / 2, plane = height * width;
  const Strip strip = strip_in(height, width);
  const Index columns[2] = {mirrored(2 * strip.x, image.width), mirrored(2 * strip.x + 1, image.width)};
  const int own = threadIdx.x, pictures = lattice.nodes ? 2 : 1;
  float3 rows[4][5] = {};  // The last that were read.

  for (Index y = 2 * strip.top - 2; y <= 2 * strip.bottom; ++y) {
#pragma unroll
    for (int n = 0; n < 4; ++n)
#pragma unroll
      for (int k = 0; k < 4; ++k) rows[n][k] = rows[n][k + 1];
#pragma unroll
    for (int n = 0; n < 2; ++n) {
      const float3 pixel = load(image, {strip.image, mirrored(y, image.height), columns[n], strip.x <= width});
      rows[n][4] = {finite_or_clamped(pixel.x), finite_or_clamped(pixel.y), finite_or_clamped(pixel.z)};
      if (lattice.nodes) rows[2 + n][4] = look_up(lattice, strip.image, pixel);
    }
    if (y < 2 * strip.top + 2 || y % 2) continue;

#pragma unroll
    for (int n = 0; n < 4; ++n) sums[n][own] = binomial(rows[n][0], rows[n][1], rows[n][2], rows[n][3], rows[n][4]);
    __syncthreads();
    for (int picture = 0; picture < pictures && strip.is_own; ++picture) {
      const float3 *even = sums[2 * picture] + own, *odd = sums[2 * picture + 1] + own;
      float* const at = out + (strip.image * pictures + picture) * 3 * plane + (y / 2 - 1) * width + strip.x;
      write_planes(binomial(even[-1], odd[-1], even[0], odd[0], even[1]), at, plane);
    }
    __syncthreads();
  }
}
