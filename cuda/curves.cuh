// The curve guide: a colour matrix, a piecewise-linear curve for each channel, and a projection to one value.
#pragma once

#include "pixels.cuh"

// The flat vector that `Curves.pack` makes, and where each parameter lies in it.
struct Curves {
  const float* values;
  Index knots;

  __device__ float operator[](int at) const { return __ldg(values + at); }
  __device__ int matrix(int c, int input) const { return 3 * c + input; }
  __device__ int bias(int c) const { return 9 + c; }
  __device__ int projection(int c) const { return 12 + c; }
  __device__ int offset() const { return 15; }
  __device__ int shift(int c, int k) const { return 16 + c * int(knots) + k; }
  __device__ int slope(int c, int k) const { return 16 + (3 + c) * int(knots) + k; }
  __device__ int size() const { return 16 + 6 * int(knots); }
  __device__ float3 row(int c) const { return {(*this)[matrix(c, 0)], (*this)[matrix(c, 1)], (*this)[matrix(c, 2)]}; }
};

// One value for each pixel of a quad.
struct Four {
  float at[4];
};

INLINE Four mixed_channel(const Quad& quad, Curves curves, int c) {
  const float3 row = curves.row(c);
  const float bias = curves[curves.bias(c)];
  Four mixed;
#pragma unroll
  for (int i = 0; i < 4; ++i) mixed.at[i] = bias + dot(row, quad.pixel[i]);
  return mixed;
}

INLINE Four unclamped_guide(const Quad& quad, Curves curves) {
  const float offset = curves[curves.offset()];
  Four guide{{offset, offset, offset, offset}};
#pragma unroll
  for (int c = 0; c < 3; ++c) {
    const Four mixed = mixed_channel(quad, curves, c);
    const float projection = curves[curves.projection(c)];
    for (int k = 0; k < curves.knots; ++k) {
      const float shift = curves[curves.shift(c, k)], slope = curves[curves.slope(c, k)] * projection;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float past = mixed.at[i] - shift;
        guide.at[i] += slope * (0.f > past ? 0.f : past);
      }
    }
  }
  return guide;
}

// The quad's values in a contiguous (B, H, W) array; zeros beyond the row.
INLINE Four load_four(const float* values, const Image& image, Place at) {
  Four four;
#pragma unroll
  for (int i = 0; i < 4; ++i) four.at[i] = i < at.count ? values[flat_index(image, at) + i] : 0.f;
  return four;
}
