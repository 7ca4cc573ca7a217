// A piecewise-linear curve for each channel, then a LUT if there is one; and the curves' gradients.
#pragma once

#include <cmath>

#include "lut.h"

namespace {

// Curves of up to this many segments are looked up in vector registers.
constexpr int kFewSegments = 32;
// Up to this many, that is faster than a table of the 8-bit codes.
#if defined(__AVX512F__)
constexpr int kQuickSegments = 32;
#elif defined(__AVX2__)
constexpr int kQuickSegments = 8;
#else
constexpr int kQuickSegments = 0;
#endif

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

// `table[index]` in each lane, by permutations, which are several times as fast as a gather.
template <int size>
Vector entries(const float* table, Indices index) {
#ifdef __AVX512F__
  if constexpr (size == 1) return table[0] - Vector{};
  if constexpr (size <= 16) return _mm512_permutexvar_ps(__m512i(index), _mm512_loadu_ps(table));
  return _mm512_permutex2var_ps(_mm512_loadu_ps(table), __m512i(index), _mm512_loadu_ps(table + 16));
#else
  if constexpr (size > 8)
    return _mm256_blendv_ps(entries<size / 2>(table, index), entries<size / 2>(table + size / 2, index),
                            Vector(index << (size == 16 ? 28 : 27)));
  return size == 1 ? table[0] - Vector{} : _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), __m256i(index));
#endif
}

// The search goes a level at a time through the whole block, so that no step waits for the one before.
template <int room, int level = 1>
void descend(const Curve* curves, const Block& pixels, Indices (&segments)[3][kBlock / kLanes]) {
  if constexpr (level < room) {
#pragma GCC unroll 3
    for (int c = 0; c < 3; ++c)
#pragma GCC unroll 8
      for (int v = 0; v < kBlock / kLanes; ++v) {
        const Indices k = level == 1 ? Indices{} : segments[c][v];
        segments[c][v] = k + k - (vectors(pixels.channel[c])[v] >= entries<level>(curves[c].tree + level, k));
      }
    descend<room, 2 * level>(curves, pixels, segments);
  }
}

template <int room>
void follow_in_registers(const Curve* __restrict curves, Block& __restrict pixels) {
  if constexpr (room > 1)
    if (curves->room < room) return follow_in_registers<room / 2>(curves, pixels);
  Indices segments[3][kBlock / kLanes];
  const auto each = [&](auto step) {
#pragma GCC unroll 3
    for (int c = 0; c < 3; ++c)
#pragma GCC unroll 8
      for (int v = 0; v < kBlock / kLanes; ++v) step(curves[c], vectors(pixels.channel[c])[v], segments[c][v]);
  };
  each([](const Curve& curve, Vector& x, Indices&) { x = smaller(larger(x == x ? x : 0, curve.first), curve.last); });
  if (room > 1 && !curves->is_even)
    descend<room>(curves, pixels, segments);
  else
    each([](const Curve& curve, Vector x, Indices& k) {
      k = room == 1 ? Indices{}
                    : __builtin_convertvector(smaller(x * float(curve.segments), curve.segments - 1), Indices);
    });
  each([](const Curve& curve, Vector& x, Indices k) {
    x = entries<room>(curve.value, k) + (x - entries<room>(curve.start, k)) * entries<room>(curve.slope, k);
  });
}

#endif

// `curves` has one for each channel.
inline void follow(const Curve* __restrict curves, Block& __restrict pixels) {
#ifdef __AVX2__
  if (curves->room <= kFewSegments) return follow_in_registers<kFewSegments>(curves, pixels);
#endif
  for (int c = 0; c < 3; ++c) {
    const Curve curve = curves[c];
    float* x = pixels.channel[c];
    alignas(64) int k[kBlock];
    for (int i = 0; i < kBlock; ++i) x[i] = curve.within(x[i]);
    curve.find(x, k);
    for (int i = 0; i < kBlock; ++i) x[i] = curve.value[k[i]] + (x[i] - curve.start[k[i]]) * curve.slope[k[i]];
  }
}

// The curves' results for every 8-bit code.
struct CurvedCodes {
  float of[3][256];

  void fill(const Curve* curves) {
    Block codes;
    for (int first = 0; first < 256; first += kBlock) {
      for (auto& channel : codes.channel)
        for (int i = 0; i < kBlock; ++i) channel[i] = decode(std::uint8_t(first + i));
      follow(curves, codes);
      for (int c = 0; c < 3; ++c) std::memcpy(of[c] + first, codes.channel[c], sizeof codes.channel[c]);
    }
  }

  void replace(Block& pixels) const {
    alignas(64) int codes[3][kBlock];
    saturate(pixels);  // Lanes past a run's end may hold anything.
    for (int c = 0; c < 3; ++c)
      for (int i = 0; i < kBlock; ++i) codes[c][i] = int(pixels.channel[c][i] * 255 + .5f);
    for (int c = 0; c < 3; ++c)
      for (int i = 0; i < kBlock; ++i) pixels.channel[c][i] = of[c][codes[c][i]];
  }
};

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
    const bool by_code = image.sample == Sample::uint8 && curves.of->segments > kQuickSegments;
    CurvedCodes codes;
    if (by_code) codes.fill(curves.of);
    edit_blocks(image, piece({b * each, (b + 1) * each}, task % parts, parts), clamp, out, [&](Block& pixels) {
      by_code ? codes.replace(pixels) : follow(curves.of, pixels);
      if (tables.data) look_up(lattice, pixels);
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
