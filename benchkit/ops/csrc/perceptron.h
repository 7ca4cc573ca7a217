// Small networks on one pixel's colour. A vector holds neighbouring pixels, and each weight is broadcast over it.
#pragma once

#include <cstring>

#include "parallel.h"

namespace {
namespace dense {

// Sums must stay in registers over a whole layer, which vectorisers do not manage, so these loops name their vectors.
#if defined(__AVX512F__)
constexpr int kLanes = 16, kAbreast = 4;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kAbreast = 2;
#elif defined(__GNUC__)
constexpr int kLanes = 4, kAbreast = 2;
#else
constexpr int kLanes = 1, kAbreast = 2;
#endif

#ifdef __GNUC__
typedef float Lanes __attribute__((vector_size(4 * kLanes), may_alias));
#else
typedef float Lanes;
#endif

constexpr int kMaxWidth = 64;  // As in perceptron.py.
constexpr int kGroup = 4;      // Outputs that are summed together.
constexpr int kVectors = kBlock / kLanes;

// One value for each pixel of a block.
using Unit = Lanes[kVectors];

// A row of biases, and then one of weights for each input. `outputs` is a multiple of kGroup.
struct Layer {
  const float* biases;
  int inputs, outputs;

  const float* weights(int input) const { return biases + (1 + input) * outputs; }
  Layer next(int its_outputs) const { return {weights(inputs), outputs, its_outputs}; }
};

// The units that are not zero throughout the block. Neighbours are alike, so a ReLU silences many for all of them.
struct Live {
  int count;
  int units[kMaxWidth];
};

inline Lanes spread(float value) { return value - Lanes{}; }

// NaN in `value` stays. GCC would compare and blend.
inline Lanes at_least(Lanes floor, Lanes value) {
#if defined(__AVX512F__)
  return _mm512_maskz_max_ps(0xffff, floor, value);
#elif defined(__AVX2__)
  return _mm256_max_ps(floor, value);
#else
  return floor > value ? floor : value;
#endif
}

inline bool is_live(const Unit& unit) {
  std::uint32_t any = 0;
  for (int i = 0; i < kBlock; ++i) {
    std::uint32_t bits;
    std::memcpy(&bits, reinterpret_cast<const float*>(unit) + i, sizeof bits);
    any |= bits;
  }
  return any << 1;  // Without the sign.
}

inline Live live_among(const Unit* units, int count) {
  Live live;
  live.count = 0;
  for (int unit = 0; unit < count; ++unit) {
    live.units[live.count] = unit;
    live.count += is_live(units[unit]);
  }
  return live;
}

// Any layer, with the slope `leak` below zero. Leaving out inputs that are zero changes no bit of a sum.
inline void apply(Layer layer, const Unit* __restrict in, float leak, Unit* __restrict out) {
  const Live live = live_among(in, layer.inputs);
  for (int first = 0; first < layer.outputs; first += kGroup)
    for (int at = 0; at < kVectors; at += kAbreast) {
      Lanes sums[kGroup][kAbreast];
      for (int o = 0; o < kGroup; ++o)
        for (int v = 0; v < kAbreast; ++v) sums[o][v] = spread(layer.biases[first + o]);
      for (int n = 0; n < live.count; ++n) {
        const float* weights = layer.weights(live.units[n]) + first;
        const Lanes* values = in[live.units[n]] + at;
        for (int o = 0; o < kGroup; ++o)
          for (int v = 0; v < kAbreast; ++v) sums[o][v] += weights[o] * values[v];
      }
      for (int o = 0; o < kGroup; ++o)
        for (int v = 0; v < kAbreast; ++v) out[first + o][at + v] = at_least(leak * sums[o][v], sums[o][v]);
    }
}

inline void through_many(Layer layer, int depth, float leak, Unit* colour) {
  Unit units[2][kMaxWidth];
  apply(layer, colour, leak, units[0]);
  for (int n = 1; n <= depth; ++n) {
    layer = layer.next(n < depth ? layer.outputs : kGroup);
    apply(layer, units[(n - 1) % 2], n < depth ? leak : 1, units[n % 2]);
  }
  std::memcpy(colour, units[depth % 2], 3 * sizeof(Unit));
}

// With one hidden layer, each unit is added to the result as soon as it is known, and nothing goes through memory.
// The leak is folded into the last layer, which reads the colour after the units.
inline void through_one(Layer hidden, Unit* colour) {
  const Layer last = hidden.next(kGroup);
  for (int at = 0; at < kVectors; at += kAbreast) {
    Lanes in[3][kAbreast], sums[3][kAbreast];
    for (int c = 0; c < 3; ++c)
      for (int v = 0; v < kAbreast; ++v) in[c][v] = colour[c][at + v], sums[c][v] = spread(last.biases[c]);
    for (int k = 0; k < 3; ++k)
      for (int c = 0; c < 3; ++c)
        for (int v = 0; v < kAbreast; ++v) sums[c][v] += last.weights(hidden.outputs + k)[c] * in[k][v];
    for (int unit = 0; unit < hidden.outputs; ++unit) {
      Lanes values[kAbreast];
      for (auto& value : values) value = spread(hidden.biases[unit]);
      for (int c = 0; c < 3; ++c)
        for (int v = 0; v < kAbreast; ++v) values[v] += hidden.weights(c)[unit] * in[c][v];
      for (auto& value : values) value = at_least(Lanes{}, value);
      for (int c = 0; c < 3; ++c)
        for (int v = 0; v < kAbreast; ++v) sums[c][v] += last.weights(unit)[c] * values[v];
    }
    for (int c = 0; c < 3; ++c)
      for (int v = 0; v < kAbreast; ++v) colour[c][at + v] = sums[c][v];
  }
}

}  // namespace dense

// `packed` is (B, stages, each stage's layers). A stage has `depth` hidden layers of `width` units.
inline void perceptron_chain(Index threads, Image image, Floats packed, Index width, Index depth, float leak,
                             Index clamp, Image out) {
  join_rows(image, out);
  const Index stages = packed.shape[1], size = packed.shape[2];
  parallel_runs(image, threads, [&](const Run& run, Block& pixels) {
    load(image, run, pixels);
    auto* colour = reinterpret_cast<dense::Unit*>(pixels.channel);
    for (Index stage = 0; stage < stages; ++stage) {
      const dense::Layer first{packed.data + (run.image * stages + stage) * size, 3, int(width)};
      if (depth == 1)
        dense::through_one(first, colour);
      else
        dense::through_many(first, int(depth), leak, colour);
    }
    if (clamp) saturate(pixels);
    store(pixels, run, out);
  });
}

}  // namespace
