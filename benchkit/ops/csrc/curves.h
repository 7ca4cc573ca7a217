// A piecewise-linear curve for each channel, then a LUT if there is one; and the curves' gradients.
#pragma once

#include <cmath>

#include "lut.h"

namespace {

// Curves of up to this many segments are looked up in vector registers.
constexpr int kFewSegments = 32;

// One channel's curve. Its arrays have an entry for each segment, and are padded to `room`, a power of two.
struct Curve {
  float *start, *value, *slope;
  // The inner nodes as a binary search meets them: the middle one at 1, the quartiles at 2 and 3, and so on.
  float* tree;
  float first, last;
  int segments, room;
  bool is_even;

  static int room_for(Index segments) { return segments <= 1 ? 1 : 2 * room_for((segments + 1) / 2); }
  // Vectors are loaded whole, so a short array is followed by spare floats.
  static Index floats_for(Index segments) { return 4 * (room_for(segments) + kFewSegments); }

  Curve(const Floats& values, const Floats& nodes, Index row, float* memory)
      : segments(int(values.shape[2] - 1)), room(room_for(segments)), is_even(!nodes.data) {
    const Index length = floats_for(segments) / 4, at = row * (segments + 1);
    const auto node = [&](int k) { return is_even ? float(k) / segments : nodes.data[at + k]; };
    start = memory, value = start + length, slope = value + length, tree = slope + length;
    first = node(0), last = node(segments);
    for (int k = 0; k < segments; ++k) {
      start[k] = node(k), value[k] = values.data[at + k];
      slope[k] = node(k + 1) > node(k) ? (values.data[at + k + 1] - value[k]) / (node(k + 1) - node(k)) : 0.f;
    }
    // No value reaches NaN, so a search never ends in the padding.
    for (int level = 1, step = room / 2; step; level *= 2, step /= 2)
      for (int n = 0, k = step; n < level; ++n, k += 2 * step) tree[level + n] = k < segments ? node(k) : NAN;
  }

  float within(float x) const {
    x = x == x ? x : 0.f;
    return least(x > first ? x : first, last);
  }

  // The segment of each value, which must be `within` the curve.
  void find(const float* __restrict x, int* __restrict segment) const {
    if (is_even) {
      for (int i = 0; i < kBlock; ++i) segment[i] = least(int(x[i] * segments), segments - 1);
      return;
    }
    for (int i = 0; i < kBlock; ++i) segment[i] = 1;
    for (int level = 1; level < room; level *= 2)
      for (int i = 0; i < kBlock; ++i) segment[i] = 2 * segment[i] + (x[i] >= tree[segment[i]]);
    for (int i = 0; i < kBlock; ++i) segment[i] -= room;
  }
};

#ifdef __AVX2__

#ifdef __AVX512F__
constexpr int kCurveLanes = 16;
#else
constexpr int kCurveLanes = 8;
#endif
typedef float CurveFloats __attribute__((vector_size(4 * kCurveLanes), may_alias, aligned(4)));
typedef int CurveIndices __attribute__((vector_size(4 * kCurveLanes)));

// `table[index]` in each lane, by permutations, which are several times as fast as a gather.
template <int size>
CurveFloats entries(const float* table, CurveIndices index) {
  const CurveFloats* vectors = reinterpret_cast<const CurveFloats*>(table);
  if constexpr (size == 1) return table[0] - CurveFloats{};
#ifdef __AVX512F__
  else if constexpr (size <= 16)
    return _mm512_permutexvar_ps(__m512i(index), vectors[0]);
  else
    return _mm512_permutex2var_ps(vectors[0], __m512i(index), vectors[1]);
#else
  else if constexpr (size <= 8)
    return _mm256_permutevar8x32_ps(vectors[0], __m256i(index));
  else
    return _mm256_blendv_ps(entries<size / 2>(table, index), entries<size / 2>(table + size / 2, index),
                            __m256(index << (size == 16 ? 28 : 27)));
#endif
}

// The search goes a level at a time through the whole block, so that no step waits for the one before.
template <int room, int level = 1>
void descend(const float* tree, const CurveFloats* x, CurveIndices* segment) {
  if constexpr (level < room) {
    for (int v = 0; v < kBlock / kCurveLanes; ++v)
      segment[v] = x[v] >= entries<level>(tree + level, segment[v]) ? 2 * segment[v] + 1 : 2 * segment[v];
    descend<room, 2 * level>(tree, x, segment);
  }
}

template <int room>
void follow_in_registers(const Curve& curve, float* __restrict channel) {
  if constexpr (room > 1)
    if (curve.room < room) return follow_in_registers<room / 2>(curve, channel);
  CurveFloats* x = reinterpret_cast<CurveFloats*>(channel);
  CurveIndices segment[kBlock / kCurveLanes] = {};
  if (curve.is_even) {
    for (int v = 0; v < kBlock / kCurveLanes; ++v) {
      segment[v] = __builtin_convertvector(x[v] * float(curve.segments), CurveIndices);
      segment[v] = segment[v] < curve.segments - 1 ? segment[v] : curve.segments - 1;
    }
  } else {
    descend<room>(curve.tree, x, segment);
  }
  for (int v = 0; v < kBlock / kCurveLanes; ++v) {
    const auto its = [&](const float* table) { return entries<room>(table, segment[v]); };
    x[v] = its(curve.value) + (x[v] - its(curve.start)) * its(curve.slope);
  }
}

#endif

inline void follow(const Curve& curve, float* __restrict channel) {
  for (int i = 0; i < kBlock; ++i) channel[i] = curve.within(channel[i]);
#ifdef __AVX2__
  if (curve.room <= kFewSegments) return follow_in_registers<kFewSegments>(curve, channel);
#endif
  alignas(64) int segment[kBlock];
  curve.find(channel, segment);
  for (int i = 0; i < kBlock; ++i) {
    const int k = segment[i];
    channel[i] = curve.value[k] + (channel[i] - curve.start[k]) * curve.slope[k];
  }
}

// An image's three curves, from `values` and `nodes` of (1 or B, 3, K). They are laid out in `memory`.
struct ChannelCurves {
  Curve of[3];

  static Index floats_for(const Floats& values) { return 3 * Curve::floats_for(values.shape[2] - 1); }

  ChannelCurves(const Floats& values, const Floats& nodes, Index image, float* memory)
      : of{{values, nodes, image % values.shape[0] * 3, memory},
           {values, nodes, image % values.shape[0] * 3 + 1, memory + floats_for(values) / 3},
           {values, nodes, image % values.shape[0] * 3 + 2, memory + floats_for(values) / 3 * 2}} {}
};

// Without `nodes` they are even, and without `tables` the curves give the result.
inline void curves_forward(Index threads, Image image, Floats values, Floats nodes, Floats tables, Index clamp,
                           Image out) {
  join_rows(image, out);
  const Luts luts(tables, image);
  const Index each = image.height * image.width, parts = 1 + each / (kTaskPixels + 64 * values.shape[2]);
  const bool widen = luts.repay_widening(threads);
  const Index lattice_floats = luts.floats(widen), floats = lattice_floats + ChannelCurves::floats_for(values);
  parallel_for(image.batch * parts, threads, floats, [&](Index task, Scratch& scratch) {
    const Index b = task / parts;
    const ChannelCurves curves(values, nodes, b, scratch.floats + lattice_floats);
    const Lattice lattice = tables.data ? luts.pack(b % luts.count, widen, scratch) : Lattice{};
    Block pixels{};
    for_each_run(image, piece({b * each, (b + 1) * each}, task % parts, parts), [&](const Run& run) {
      load(image, run, pixels);
      for (int c = 0; c < 3; ++c) follow(curves.of[c], pixels.channel[c]);
      if (tables.data) look_up(lattice, pixels);
      if (clamp) saturate(pixels);
      store(pixels, run, out);
    });
  });
}

// `shares` is (B, parts, 3, K + 1, 2): the gradient that each segment's two ends get from a part of the pixels.
// The first and last segments are the flat ones beyond the curve's ends.
inline void curves_backward(Index threads, Image image, Floats values, Floats nodes, Image grad_out, Image grad_image,
                            Floats shares, Index parts) {
  join_rows(image, grad_out, grad_image);
  const Index each = image.height * image.width, length = 2 * (values.shape[2] + 1);
  parallel_for(image.batch * parts, threads, ChannelCurves::floats_for(values), [&](Index task, Scratch& scratch) {
    const Index b = task / parts;
    const ChannelCurves curves(values, nodes, b, scratch.floats);
    if (shares.data) std::memset(shares.data + 3 * length * task, 0, 3 * length * sizeof(float));
    Block pixels{}, grad{}, inside;
    alignas(64) int segment[3][kBlock];
    for_each_run(image, piece({b * each, (b + 1) * each}, task % parts, parts), [&](const Run& run) {
      load(image, run, pixels);
      load(grad_out, run, grad);
      for (int c = 0; c < 3; ++c) {
        for (int i = 0; i < kBlock; ++i) inside.channel[c][i] = curves.of[c].within(pixels.channel[c][i]);
        curves.of[c].find(inside.channel[c], segment[c]);
      }
      // Neighbours share segments, so the channels take turns, and a sum has longer to arrive.
      for (int i = 0; i < run.count; ++i)
        for (int c = 0; c < 3; ++c) {
          const Curve& curve = curves.of[c];
          const int k = segment[c][i];
          const float x = inside.channel[c][i], g = grad.channel[c][i];
          const bool below = !(x > curve.first), above = !below && !(x < curve.last);
          if (shares.data) {
            const float end = k + 1 < curve.segments ? curve.start[k + 1] : curve.last;
            const float along = below ? 1 : above ? 0 : (x - curve.start[k]) / (end - curve.start[k]);
            float* ends = shares.data + (3 * task + c) * length + 2 * (below ? 0 : above ? curve.segments + 1 : k + 1);
            ends[0] += g - g * along;
            ends[1] += g * along;
          }
          grad.channel[c][i] = below || above || x != pixels.channel[c][i] ? 0.f : g * curve.slope[k];
        }
      if (grad_image.data) store(grad, run, grad_image);
    });
  });
}

}  // namespace
