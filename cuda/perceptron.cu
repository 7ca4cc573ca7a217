// Small networks on one pixel's colour. A warp's threads all read the same weight, which the cache broadcasts.
#include "pixels.cuh"

constexpr int kMaxWidth = 64, kDeepThreads = 128;  // As in perceptron.py.

// (B, stages, size). A stage has `depth` hidden layers of `width` units. A layer is a row of biases and then one of
// weights for each input, in groups of four outputs.
struct Perceptrons {
  const float4* packed;
  Index stages, size, width, depth;

  __device__ const float4* of(Index image, int stage) const { return packed + (image * stages + stage) * (size / 4); }
};

INLINE float4 add_scaled(float4 sum, float4 weights, float value) {
  return {sum.x + weights.x * value, sum.y + weights.y * value, sum.z + weights.z * value, sum.w + weights.w * value};
}

INLINE float4 relu(float4 a) { return {fmaxf(a.x, 0.f), fmaxf(a.y, 0.f), fmaxf(a.z, 0.f), fmaxf(a.w, 0.f)}; }

INLINE float4 bend(float4 a, float leak) {
  return {fmaxf(a.x, leak * a.x), fmaxf(a.y, leak * a.y), fmaxf(a.z, leak * a.z), fmaxf(a.w, leak * a.w)};
}

// Four rows of a layer, `step` apart.
struct Rows {
  float4 a, b, c, d;
};

INLINE Rows load_rows(const float4* at, int step) {
  return {__ldg(at), __ldg(at + step), __ldg(at + 2 * step), __ldg(at + 3 * step)};
}

INLINE float4 from_colour(const Rows& first, float3 colour) {
  return add_scaled(add_scaled(add_scaled(first.a, first.b, colour.x), first.c, colour.y), first.d, colour.z);
}

INLINE float3 add_to_colour(float3 sum, const Rows& last, float4 units) {
  return sum + rgb(last.a) * units.x + rgb(last.b) * units.y + rgb(last.c) * units.z + rgb(last.d) * units.w;
}

// With one hidden layer, each unit is added to the result as soon as it is known.
// The leak is folded into the last layer, which reads the colour after the units.
KERNEL perceptron_shallow(Image image, Perceptrons perceptrons, Index clamp, Image out) {
  const Place at = place_in(image, 4);
  const int groups = int(perceptrons.width) / 4;
  Quad quad = load_quad(image, at);
  for (int stage = 0; stage < perceptrons.stages; ++stage) {
    const float4 *first = perceptrons.of(at.image, stage), *last = first + 4 * groups;
    Rows affine = load_rows(last + 4 * groups, 1);
    affine.a = __ldg(last);
    Quad sums;
#pragma unroll
    for (int i = 0; i < 4; ++i) sums.pixel[i] = rgb(from_colour(affine, quad.pixel[i]));
    for (int group = 0; group < groups; ++group) {
      const Rows into = load_rows(first + group, groups), from = load_rows(last + 1 + 4 * group, 1);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        sums.pixel[i] = add_to_colour(sums.pixel[i], from, relu(from_colour(into, quad.pixel[i])));
    }
    quad = sums;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) quad.pixel[i] = clamp ? saturate(quad.pixel[i]) : quad.pixel[i];
  store_quad(quad, out, at);
}

// A layer's sums are in registers. Those cannot be indexed, so its inputs are in the thread's own shared memory.
KERNEL perceptron_deep(Image image, Perceptrons perceptrons, Index clamp, Image out, float leak) {
  __shared__ float4 units[kMaxWidth / 4][kDeepThreads];
  const Place at = place_in(image, 1);
  if (!at.count) return;
  const int groups = int(perceptrons.width) / 4, own = threadIdx.x;
  float3 colour = load(image, at);
  for (int stage = 0; stage < perceptrons.stages; ++stage) {
    const float4* row = perceptrons.of(at.image, stage);
    for (int group = 0; group < groups; ++group)
      units[group][own] = bend(from_colour(load_rows(row + group, groups), colour), leak);
    row += 4 * groups;

    for (int layer = 1; layer < perceptrons.depth; ++layer) {
      float4 sums[kMaxWidth / 4];
#pragma unroll
      for (int o = 0; o < kMaxWidth / 4; ++o) sums[o] = o < groups ? __ldg(row + o) : float4{0, 0, 0, 0};
      row += groups;
#pragma unroll 1
      for (int input = 0; input < 4 * groups; ++input, row += groups) {
        const float value = reinterpret_cast<const float*>(&units[input / 4][own])[input % 4];
        if (value == 0) continue;  // Neighbours are alike, so often a whole warp skips.
#pragma unroll
        for (int o = 0; o < kMaxWidth / 4; ++o)
          if (o < groups) sums[o] = add_scaled(sums[o], __ldg(row + o), value);
      }
#pragma unroll
      for (int o = 0; o < kMaxWidth / 4; ++o) units[o][own] = bend(sums[o], leak);
    }

    colour = rgb(__ldg(row));
    for (int group = 0; group < groups; ++group)
      colour = add_to_colour(colour, load_rows(row + 1 + 4 * group, 1), units[group][own]);
  }
  store(clamp ? saturate(colour) : colour, out, at);
}
