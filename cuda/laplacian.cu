// One level of the learned local Laplacian filter. Each row's hidden units are kept until the row below has its own.
#include "lattice.cuh"
#include "strips.cuh"

constexpr int kUnits = 16, kIntervals = 9;  // As in laplacian.py.

struct Network {
  float first[kUnits][9], first_bias[kUnits], taps[kUnits][9], tap_bias[kUnits], last[2][kUnits], last_bias[2];
};

// Where each picture of a state begins among its channels.
constexpr int kGaussian = 0, kGuide = 3, kDetail = 6, kResult = 9;

// The three coarser places that a finer one is expanded from. The outer two have `share` each.
struct Sources {
  Index before, own, after;
  float share;
};

// The mirror is that of the finer level, so it skips the first value and repeats the last.
INLINE Sources sources_of(Index finer, Index side) {
  const Index own = finer / 2, after = own + 1 < side ? own + 1 : own;
  return {finer % 2 || !own ? after : own - 1, own, after, finer % 2 ? 0.25f : 0.125f};
}

// One image's coarser state, read at the finer level's places.
struct Coarser {
  const float* planes;
  Index height, width;

  __device__ float3 at(int picture, Index y, Index x) const {
    return read_planes(planes + (picture * height + y) * width + x, height * width);
  }

  __device__ float3 expanded(int picture, Index y, Index x) const {
    const Sources down = sources_of(y, height), across = sources_of(x, width);
    const auto along = [&](Index row) {
      return at(picture, row, across.own) * (1 - 2 * across.share) +
             (at(picture, row, across.before) + at(picture, row, across.after)) * across.share;
    };
    return along(down.own) * (1 - 2 * down.share) + (along(down.before) + along(down.after)) * down.share;
  }
};

INLINE float leaky(float value) { return fmaxf(value, 0.2f * value); }

INLINE float remapped(float detail, float level, float alpha, float falloff) {
  const float position = fminf(fmaxf(kIntervals * level, -1.f), kIntervals + 1.f), lower = floorf(position);
  const auto step = [&](float tone, float weight) {
    const float gap = detail - tone * (1.f / kIntervals);
    if (tone >= 0 && tone <= kIntervals) detail += weight * alpha * gap * expf(falloff * gap * gap);
  };
  step(lower, 1 + lower - position);
  step(lower + 1, position - lower);
  return detail;
}

struct Pixel {
  float3 level, guide, laplacian;
};

// With a lattice it writes the result to `out`, and without one all of the `state`.
KERNEL refine_level(Image image, const float* coarser_state, const float* weights, Lattice lattice, Index clamp,
                    float* state, Image out) {
  __shared__ float hidden[3][kUnits][kStripThreads];
  __shared__ Network network;
  const int own = threadIdx.x;
  for (int n = own; n < int(sizeof network / sizeof(float)); n += kStripThreads)
    reinterpret_cast<float*>(&network)[n] = weights[n];

  const Strip strip = strip_in(image.height, image.width);
  const Index x = strip.x, height = (image.height + 1) / 2, width = (image.width + 1) / 2;
  const Coarser coarser{coarser_state + strip.image * 12 * height * width, height, width};
  Pixel below{};
  for (int n = 0; n < strip.bottom - strip.top + 2; ++n) {
    const Index y = strip.top + n - 2, next = y + 1;
    const Pixel pixel = below;
    const bool is_inside = next >= 0 && next < image.height && x >= 0 && x < image.width;
    float3 detail{0, 0, 0};
    if (is_inside) {
      below.level = load(image, {strip.image, next, x, 1});
      if (lattice.nodes) below.level = look_up(lattice, strip.image, below.level);
      below.laplacian = below.level - coarser.expanded(kGaussian, next, x);
      below.guide = coarser.at(kGuide, next / 2, x / 2), detail = coarser.at(kDetail, next / 2, x / 2);
    }
    __syncthreads();
    for (int unit = 0; unit < kUnits; ++unit) {
      const float3* into = reinterpret_cast<const float3*>(network.first[unit]);
      const float sum = dot(into[0], below.guide) + dot(into[1], below.laplacian) + dot(into[2], detail);
      hidden[n % 3][unit][own] = is_inside ? leaky(sum + network.first_bias[unit]) : 0.f;
    }
    __syncthreads();
    if (n < 2 || !strip.is_own) continue;

    float alpha = network.last_bias[0], sigma = network.last_bias[1];
    for (int unit = 0; unit < kUnits; ++unit) {
      float sum = network.tap_bias[unit];
#pragma unroll
      for (int k = 0; k < 9; ++k) sum += network.taps[unit][k] * hidden[(n + 1 + k / 3) % 3][unit][own + k % 3 - 1];
      alpha += network.last[0][unit] * leaky(sum), sigma += network.last[1][unit] * leaky(sum);
    }
    const float falloff = -2 * sigma * sigma;
    detail = {remapped(pixel.laplacian.x, pixel.level.x, alpha, falloff),
              remapped(pixel.laplacian.y, pixel.level.y, alpha, falloff),
              remapped(pixel.laplacian.z, pixel.level.z, alpha, falloff)};
    const float3 result = coarser.expanded(kResult, y, x) + detail;
    if (state) {
      const Index plane = image.height * image.width;
      float* const at = state + strip.image * 12 * plane + y * image.width + x;
      write_planes(pixel.level, at + kGaussian * plane, plane);
      write_planes(pixel.guide + detail, at + kGuide * plane, plane);
      write_planes(detail, at + kDetail * plane, plane);
      write_planes(result, at + kResult * plane, plane);
    } else {
      store(clamp ? saturate(result) : result, out, {strip.image, y, x, 1});
    }
  }
}
