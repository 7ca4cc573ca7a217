// The regularisers of 3D LUTs, (N, 3, D, D, D), from the drop between each node and the next along each axis.
#pragma once

#include "parallel.h"

namespace {

// Takes each plane of a lattice as one long row, which vectorises well.
struct Drops {
  const Index size, area;
  const float per_axis;
  const Array<float> emphases;  // Of a plane's nodes: along a row, down a column, and to an inner or an end plane.

  explicit Drops(Index side) : size(side), area(side * side), per_axis(3.f * area * (size - 1)), emphases(4 * area) {
    for (Index y = 0, n = 0; y < size; ++y)
      for (Index x = 0; x < size; ++x, ++n) {
        emphases.at[n] = float(emphasis(x)), emphases.at[area + n] = float(emphasis(y));
        emphases.at[2 * area + n] = 1, emphases.at[3 * area + n] = 2;
      }
  }

  // The last node has no drop.
  int emphasis(Index place) const { return place == size - 1 ? 0 : place == 0 || place == size - 2 ? 2 : 1; }

  // Calls `visit(first, count, step, emphases)` for each axis, with the plane's nodes that have one `step` on.
  template <class Visit>
  void of_plane(Index plane, Visit visit) const {
    visit(plane * area, area - 1, 1, emphases.at);
    visit(plane * area, area - size, size, emphases.at + area);
    if (const int deeper = emphasis(plane % size)) visit(plane * area, area, area, emphases.at + (1 + deeper) * area);
  }
};

// `out` is (N, 2).
inline void drops_forward(Index threads, Floats luts, Floats out) {
  const Drops drops(luts.shape[2]);
  parallel_for(luts.shape[0], threads, 0, [&](Index lut, Scratch&) {
    double roughness = 0, reversals = 0;
    for (Index plane = lut * 3 * drops.size; plane < (lut + 1) * 3 * drops.size; ++plane)
      drops.of_plane(plane, [&](Index first, Index count, Index step, const float* emphases) {
        const float* nodes = luts.data + first;
        float squares = 0, positives = 0;
#pragma omp simd reduction(+ : squares, positives)
        for (Index n = 0; n < count; ++n) {
          const float drop = (nodes[n] - nodes[n + step]) * least(emphases[n], 1.f);
          squares += emphases[n] * drop * drop;
          positives += drop < 0 ? 0.f : drop;
        }
        roughness += squares, reversals += positives;
      });
    out.data[2 * lut] = float(roughness / drops.per_axis), out.data[2 * lut + 1] = float(reversals / drops.per_axis);
  });
}

inline void drops_backward(Index threads, Floats luts, Floats grad, Floats out) {
  const Drops drops(luts.shape[2]);
  const Index volume = drops.size * drops.area;
  parallel_for(3 * luts.shape[0], threads, drops.area, [&](Index channel, Scratch& scratch) {
    const float* of_lut = grad.data + channel / 3 * 2;
    const float of_square = 2 * of_lut[0] / drops.per_axis, of_reversal = of_lut[1] / drops.per_axis;
    for (Index n = 0; n < volume; ++n) out.data[channel * volume + n] = 0;
    for (Index plane = channel * drops.size; plane < (channel + 1) * drops.size; ++plane)
      drops.of_plane(plane, [&](Index first, Index count, Index step, const float* emphases) {
        const float* nodes = luts.data + first;
        float *const sums = out.data + first, *const slopes = scratch.floats;
#pragma omp simd
        for (Index n = 0; n < count; ++n) {
          const float drop = emphases[n] * (nodes[n] - nodes[n + step]);
          slopes[n] = of_square * drop + (drop > 0 ? of_reversal : 0.f);
          sums[n] += slopes[n];
        }
#pragma omp simd
        for (Index n = 0; n < count; ++n) sums[n + step] -= slopes[n];
      });
  });
}

}  // namespace
