// A LUT in one pass with three grids, each of which holds curves that vary across the picture.
#pragma once

#include "curves.h"

namespace {

constexpr int kPlacedSegments = 16;

// The grids at one row of the picture: for each of their columns, a curve from each channel to each.
struct RowOfCurves {
  const float* grids;  // (row, column, input, output, value)
  int size;
  float* values;
  float row = -1;

  // Vectors are loaded whole, so the last curve is followed by spare floats.
  static Index floats_for(Index size) { return 9 * size * size + kPlacedSegments; }

  void move_to(float place) {
    const float position = saturate(place) * (size - 1);
    if (position == row) return;
    const int length = 9 * size * size, cell = least(int(row = position), size - 2);
    const float* above = grids + cell * length;
#pragma omp simd
    for (int n = 0; n < length; ++n) values[n] = mix(above[n], above[length + n], position - cell);
  }

  // Adds what the curves of one column make of the pixels, as far as their `positions` are within a node of it.
  void add_column(int column, bool is_first, const Plane& positions, const Block& __restrict pixels,
                  Block& __restrict sums) const {
    const float *curves = values + 9 * size * column, last = size - 1;
#ifdef __AVX2__
    for (int v = 0; v < kBlock / kLanes; ++v) {
      const Vector off = vectors(positions.at)[v] - float(column), weight = larger(off < 0 ? 1 + off : 1 - off, 0);
      Vector found[3]{};
#pragma GCC unroll 3
      for (int c = 0; c < 3; ++c) {
        const Vector x = smaller(larger(vectors(pixels.channel[c])[v], 0), 1) * last;
        const Indices k = __builtin_convertvector(smaller(x, last - 1), Indices);
        const Vector along = x - __builtin_convertvector(k, Vector);
#pragma GCC unroll 3
        for (int o = 0; o < 3; ++o) {
          const float* curve = curves + (3 * c + o) * size;
          found[o] += (1 - along) * entries<kPlacedSegments>(curve, k);
          found[o] += along * entries<kPlacedSegments>(curve + 1, k);
        }
      }
      for (int o = 0; o < 3; ++o) {
        Vector& sum = vectors(sums.channel[o])[v];
        sum = is_first ? weight * found[o] : sum + weight * found[o];
      }
    }
#else
    if (is_first) sums = {};
    Plane weights, along;
    alignas(64) int k[kBlock];
    for (int i = 0; i < kBlock; ++i) weights.at[i] = saturate(1 - std::fabs(positions.at[i] - column));
    for (int c = 0; c < 3; ++c) {
      for (int i = 0; i < kBlock; ++i) {
        const float x = saturate(pixels.channel[c][i]) * last;
        k[i] = int(least(x, last - 1)), along.at[i] = x - k[i];
      }
      for (int o = 0; o < 3; ++o, curves += size)
        for (int i = 0; i < kBlock; ++i)
          sums.channel[o][i] += weights.at[i] * mix(curves[k[i]], curves[k[i] + 1], along.at[i]);
    }
#endif
  }

  // A run of a large picture lies between two or three of the columns, and one that is all at place 0 on one.
  void sum(const float* places, int count, const Block& pixels, Block& sums) const {
    Plane positions, padded;
    if (count < kBlock) {
      for (int i = 0; i < kBlock; ++i) padded.at[i] = places[least(i, count - 1)];
      places = padded.at;
    }
    int first = size, last = 0;
#pragma omp simd reduction(min : first) reduction(max : last)
    for (int i = 0; i < kBlock; ++i) {
      const float position = positions.at[i] = saturate(places[i]) * (size - 1);
      const int before = int(position), after = before + (position > before);
      first = before < first ? before : first, last = after > last ? after : last;
    }
    for (int column = first; column <= last; ++column) add_column(column, column == first, positions, pixels, sums);
  }
};

// `grids` is (B, row, column, input, output, value).
inline void placed_lut(Index threads, Image image, Floats grids, Floats tables, Floats rows, Floats columns,
                       Index in_series, Index clamp, Image out) {
  const Luts luts(tables, image);
  const Index size = grids.shape[1], parts = least(image.height, 1 + image.height * image.width / kTaskPixels);
  const bool widen = !in_series && luts.repay_widening(threads);
  const Index floats = luts.floats(widen) + RowOfCurves::floats_for(size);
  parallel_for(image.batch * parts, threads, floats, [&](Index task, Scratch& scratch) {
    const Index b = task / parts;
    const auto start_of = [&](Index part) { return (b * image.height + part * image.height / parts) * image.width; };
    const Lattice lattice = luts.pack(b % luts.count, widen, scratch);
    RowOfCurves curves{grids.data + 9 * size * size * size * b, int(size), scratch.floats + luts.floats(widen)};
    const Span span{start_of(task % parts), start_of(task % parts + 1)};
    edit_runs(image, span, clamp, out, [&](const Run& run, Block& pixels) {
      Block found;
      curves.move_to(rows.data[run.y]);
      curves.sum(columns.data + run.x, run.count, pixels, found);
      if (in_series) return look_up_tetrahedra(lattice, found, pixels);
      look_up(lattice, pixels);
      for (int c = 0; c < 3; ++c)
        for (int i = 0; i < kBlock; ++i) pixels.channel[c][i] += found.channel[c][i];
    });
  });
}

}  // namespace
