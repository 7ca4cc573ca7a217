// A Gaussian blur with zeros beyond the edges: down the columns into floats, and then along the rows.
#include "pixels.cuh"

constexpr int kMaxRadius = 16;

struct Taps {
  Index radius;
  float at[kMaxRadius + 2];  // From the centre outward. The last only fills the struct to whole words.
};

// Around pixel `at`, which is number `position` of `length` along an axis whose stride is `step`.
template <class T>
INLINE float3 weigh(const Tensor<T>& image, Place at, Index position, Index length, Index step, const Taps& taps) {
  float3 sum{0, 0, 0};
#pragma unroll
  for (int k = -kMaxRadius; k <= kMaxRadius; ++k) {
    const int distance = k < 0 ? -k : k;
    if (distance > taps.radius || position + k < 0 || position + k >= length) continue;
    const T* red = address(image, at) + k * step;
    const float3 colour{decode(red[0]), decode(red[image.channel_stride]), decode(red[2 * image.channel_stride])};
    sum = sum + colour * taps.at[distance];
  }
  return sum;
}

KERNEL blur_down(Image image, Taps taps, Tensor<float> out) {
  const Place at = place_in(image, 1);
  if (at.count) store(weigh(image, at, at.y, image.height, image.row_stride, taps), out, at);
}

KERNEL blur_across(Tensor<float> image, Taps taps, Image out) {
  const Place at = place_in(image, 1);
  if (at.count) store(weigh(image, at, at.x, image.width, image.column_stride, taps), out, at);
}
