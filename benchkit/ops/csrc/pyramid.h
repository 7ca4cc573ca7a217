// A pyramid's reduction, of an image and of its lookup in a LUT. Also the tiles that laplacian.h works in.
#pragma once

#include "lut.h"

namespace {
namespace pyramid {

// A tile's few lines stay in the cache. It starts on an even row and column.
constexpr Index kTileWidth = 512, kTileHeight = 128;
constexpr Index kLine = kTileWidth + kBlock + 16;  // Room for its margins, in whole blocks.

struct Tile {
  Index image, top, bottom, left, right;
  Index first, count;  // The columns to read: two more on either side, within the image.
};

inline Index count_of(Index side, Index step) { return (side + step - 1) / step; }

// Calls `visit(tile, lattice, lines)`, with a `Lines` to work in. Without LUTs, the lattice has no nodes.
template <class Lines, class Visit>
void parallel_tiles(const Image& image, const Floats& tables, Index threads, Visit visit) {
  const Luts luts(tables, image);
  const bool widen = luts.repay_widening(threads);
  const Index across = count_of(image.width, kTileWidth), down = count_of(image.height, kTileHeight);
  const Index lines_at = count_of(luts.floats(widen), 16) * 16, size = lines_at + sizeof(Lines) / sizeof(float);
  parallel_for(image.batch * down * across, threads, size, [&](Index task, Scratch& scratch) {
    const Index index = task / across / down, top = task / across % down * kTileHeight;
    const Index left = task % across * kTileWidth, right = least(image.width, left + kTileWidth);
    const Index first = left ? left - 2 : 0, count = least(image.width, right + 2) - first;
    if (scratch.holds < 0) std::memset(scratch.floats + lines_at, 0, sizeof(Lines));  // Spare lanes are computed on.
    visit(Tile{index, top, least(image.height, top + kTileHeight), left, right, first, count},
          luts.pack(luts.count > 1 ? index : 0, widen && tables.data, scratch),
          *reinterpret_cast<Lines*>(scratch.floats + lines_at));
  });
}

// Calls `visit(at, block)` for the pixels that a tile reads of one row. `at` counts from its first.
template <class Visit>
void read_row(const Image& image, const Tile& tile, Index y, Visit visit) {
  Block block{};
  for (Index at = 0; at < tile.count; at += kBlock) {
    load(image, {tile.image, y, tile.first + at, int(least<Index>(kBlock, tile.count - at))}, block);
    visit(at, block);
  }
}

inline void copy(const Block& block, float (*lines)[kLine], Index at) {
  for (int c = 0; c < 3; ++c) std::memcpy(lines[c] + at, block.channel[c], sizeof block.channel[c]);
}

// Without repeating the edge, and as often as a short side needs.
inline Index mirrored(Index at, Index side) {
  const Index period = side > 1 ? 2 * side - 2 : 1;
  at = (at + 2 * period) % period;
  return least(at, period - at);
}

inline float binomial(float a, float b, float c, float d, float e) {
  return c * (6.f / 16) + (b + d) * (4.f / 16) + (a + e) * (1.f / 16);
}

struct Reducing {
  float rows[5][6][kLine];  // The last that were read.
  float sums[kLine];        // Down those, from two columns before the tile.
};

}  // namespace pyramid

// `out` is (B, 3, h, w), or with LUTs (B, 6, h, w).
inline void reduce_level(Index threads, Image image, Floats tables, Floats out) {
  using namespace pyramid;
  const Index channels = out.shape[1], height = out.shape[2], width = out.shape[3];
  parallel_tiles<Reducing>(image, tables, threads, [&](const Tile& tile, Lattice lattice, Reducing& lines) {
    const Index origin = tile.left - 2, results = count_of(tile.right - tile.left, 2);
    for (Index n = 0, y = tile.top - 2; y < tile.bottom + 2; ++n, ++y) {
      read_row(image, tile, mirrored(y, image.height), [&](Index at, Block& block) {
        if (image.sample == Sample::float32)
          for (auto& channel : block.channel)
            for (float& value : channel) value = value - value == 0 ? value : saturate(value);
        copy(block, lines.rows[n % 5], at);
        if (!tables.data) return;
        look_up(lattice, block);
        copy(block, lines.rows[n % 5] + 3, at);
      });
      if (n < 4 || n % 2) continue;

      for (Index c = 0; c < channels; ++c) {
        const auto row = [&](int k) { return lines.rows[(n + 1 + k) % 5][c]; };
        const float *a = row(0), *b = row(1), *middle = row(2), *d = row(3), *e = row(4);
        float *const sums = lines.sums, *const read = sums + (tile.first - origin);
#pragma omp simd
        for (Index i = 0; i < tile.count; ++i) read[i] = binomial(a[i], b[i], middle[i], d[i], e[i]);
        const Index beyond[] = {origin, origin + 1, tile.right, tile.right + 1};
        for (const Index x : beyond) sums[x - origin] = sums[mirrored(x, image.width) - origin];

        float* const result = out.data + ((tile.image * channels + c) * height + y / 2 - 1) * width + tile.left / 2;
#pragma omp simd
        for (Index i = 0; i < results; ++i)
          result[i] = binomial(sums[2 * i], sums[2 * i + 1], sums[2 * i + 2], sums[2 * i + 3], sums[2 * i + 4]);
      }
    }
  });
}

}  // namespace
