// One level of the learned local Laplacian filter. Each row's hidden units are kept until the row below has its own.
#pragma once

#include <math.h>

#include "pyramid.h"

namespace {
namespace pyramid {

constexpr int kUnits = 16, kIntervals = 9;  // As in laplacian.py.
constexpr int kBorder = 16;                 // Before a line of hidden units, for the zero at the image's edge.

struct Network {
  float first[kUnits][9], first_bias[kUnits], taps[kUnits][9], tap_bias[kUnits], last[2][kUnits], last_bias[2];
};

// Where each picture of a state begins among its channels.
enum Picture { gaussian = 0, guide = 3, detail = 6, result = 9 };

struct Row {
  float level[3][kLine], inputs[9][kLine];  // The inputs are the guide, the Laplacian, and the coarser detail.
  float hidden[kUnits][kBorder + kLine];
};

struct Refining {
  Row rows[3];
  float results[3][kLine];
};

// One image's coarser state, read at a row and the columns of a tile of the finer level.
struct Coarser {
  const float* planes;
  Index height, width, first, count;

  Coarser(const Floats& state, const Tile& tile)
      : planes(state.data + tile.image * 12 * state.shape[2] * state.shape[3]),
        height(state.shape[2]),
        width(state.shape[3]),
        first(tile.first / 2),
        count(count_of(tile.count, 2)) {}

  const float* row(int channel, Index y) const { return planes + (channel * height + y) * width; }

  void double_into(float* __restrict out, int channel, Index y) const {
    const float* __restrict values = row(channel, y / 2) + first;
    for (Index i = 0; i < count; ++i) out[2 * i] = out[2 * i + 1] = values[i];
  }

  // The mirror is that of the finer level, so it skips the first value and repeats the last.
  static Index before(Index at, Index side) { return at ? at - 1 : least<Index>(1, side - 1); }
  static Index after(Index at, Index side) { return least(at + 1, side - 1); }

  void expand_into(float* __restrict out, int channel, Index y) const {
    const float *own = row(channel, y / 2), *below = row(channel, after(y / 2, height));
    const float* above = y % 2 ? below : row(channel, before(y / 2, height));
    const float share = y % 2 ? 0.25f : 0.125f;
    const auto down = [=](Index x) { return (1 - 2 * share) * own[x] + share * (above[x] + below[x]); };
    float line[kLine / 2];
    for (Index i = 0; i < count; ++i) line[i + 1] = down(first + i);
    line[0] = down(before(first, width)), line[count + 1] = down(after(first + count - 1, width));
    for (Index i = 0; i < count; ++i) {
      out[2 * i] = 0.75f * line[i + 1] + 0.125f * (line[i] + line[i + 2]);
      out[2 * i + 1] = 0.5f * (line[i + 1] + line[i + 2]);
    }
  }
};

inline float leaky(float value) { return value > 0.2f * value ? value : 0.2f * value; }

// e to a power of 0 or less, within a few roundings. Unlike expf, it is vectorised.
inline float decay(float power) {
  const float octaves = (power > -60 ? power : -60) * 1.442695041f;
  const int whole = int(octaves - 0.5f), bits = (whole + 127) << 23;
  const float x = (octaves - whole) * 0.6931471806f;
  float scale;
  std::memcpy(&scale, &bits, sizeof scale);
  return scale * (1 + x * (1 + x * (1.f / 2 + x * (1.f / 6 + x * (1.f / 24 + x * (1.f / 120 + x * (1.f / 720)))))));
}

// Of the steps for ten tones, only the two on either side of the level have any weight.
inline void remap_channel(const float* __restrict level, const float* __restrict alpha, const float* __restrict falloff,
                          float* __restrict detail) {
  alignas(64) float lower[kBlock], position[kBlock];
  for (int i = 0; i < kBlock; ++i) {
    const float scaled = kIntervals * level[i];
    position[i] = least<float>(scaled > -1 ? scaled : -1, kIntervals + 1);
  }
  for (int i = 0; i < kBlock; ++i) lower[i] = int(position[i] + 1) - 1;
  for (int step = 0; step < 2; ++step)
    for (int i = 0; i < kBlock; ++i) {
      const float tone = lower[i] + step, gap = detail[i] - tone * (1.f / kIntervals);
      const float weight = fabsf(tone - kIntervals / 2.f) <= kIntervals / 2.f ? 1 - fabsf(position[i] - tone) : 0.f;
      detail[i] += weight * alpha[i] * gap * decay(falloff[i] * gap * gap);
    }
}

// From the row's level, its inputs and then its hidden units.
inline void begin_row(const Network& __restrict network, const Coarser& coarser, Index y, Index count,
                      Row& __restrict row) {
  for (int c = 0; c < 3; ++c) {
    coarser.double_into(row.inputs[c], guide + c, y);
    coarser.double_into(row.inputs[6 + c], detail + c, y);
    coarser.expand_into(row.inputs[3 + c], gaussian + c, y);
    for (Index i = 0; i < count; ++i) row.inputs[3 + c][i] = row.level[c][i] - row.inputs[3 + c][i];
  }
  const Index lanes = count_of(count, 16) * 16;
  for (int unit = 0; unit < kUnits; ++unit)
    for (Index i = 0; i < lanes; ++i) {
      float sum = network.first_bias[unit];
      for (int k = 0; k < 9; ++k) sum += network.first[unit][k] * row.inputs[k][i];
      row.hidden[unit][kBorder + i] = leaky(sum);
    }
  for (auto& line : row.hidden) line[kBorder + count] = 0;
}

// The new detail of a block of the middle row.
inline void remap(const Network& __restrict network, const Row* const (&rows)[3], Index at, Block& __restrict out) {
  alignas(64) float alpha[kBlock], sigma[kBlock];
  for (int i = 0; i < kBlock; ++i) alpha[i] = network.last_bias[0], sigma[i] = network.last_bias[1];
  for (int unit = 0; unit < kUnits; ++unit)
    for (int i = 0; i < kBlock; ++i) {
      float sum = network.tap_bias[unit];
      for (int k = 0; k < 9; ++k)
        sum += network.taps[unit][k] * rows[k / 3]->hidden[unit][kBorder + at + i + k % 3 - 1];
      alpha[i] += network.last[0][unit] * leaky(sum), sigma[i] += network.last[1][unit] * leaky(sum);
    }
  for (float& value : sigma) value *= -2 * value;
  for (int c = 0; c < 3; ++c) {
    std::memcpy(out.channel[c], rows[1]->inputs[3 + c] + at, sizeof out.channel[c]);
    remap_channel(rows[1]->level[c] + at, alpha, sigma, out.channel[c]);
  }
}

}  // namespace pyramid

// With LUTs it writes the result to `out`, and without them all of the `state`.
inline void refine_level(Index threads, Image image, Floats coarser_state, Floats weights, Floats tables, Index clamp,
                         Floats state, Image out) {
  using namespace pyramid;
  const Network& network = *reinterpret_cast<const Network*>(weights.data);
  parallel_tiles<Refining>(image, tables, threads, [&](const Tile& tile, Lattice lattice, Refining& lines) {
    const Coarser coarser(coarser_state, tile);
    const auto row_at = [&](Index y) -> Row& { return lines.rows[(y + 3) % 3]; };
    for (Index next = tile.top - 1; next <= tile.bottom; ++next) {
      if (next < 0 || next == image.height) {
        std::memset(row_at(next).hidden, 0, sizeof(Row::hidden));
      } else {
        read_row(image, tile, next, [&](Index at, Block& block) {
          if (tables.data) look_up(lattice, block);
          copy(block, row_at(next).level, at);
        });
        begin_row(network, coarser, next, tile.count, row_at(next));
      }

      const Index y = next - 1;
      if (y < tile.top) continue;
      const Row& row = row_at(y);
      for (int c = 0; c < 3; ++c) coarser.expand_into(lines.results[c], result + c, y);
      for (Index x = tile.left; x < tile.right; x += kBlock) {
        const Run run{tile.image, y, x, int(least<Index>(kBlock, tile.right - x))};
        const Index at = x - tile.first, plane = image.height * image.width;
        Block block;
        remap(network, {&row_at(y - 1), &row, &row_at(next)}, at, block);
        if (state.data) {
          for (int c = 0; c < 3; ++c) {
            float* const first = state.data + (tile.image * 12 + c) * plane + y * image.width + x;
#pragma omp simd
            for (int i = 0; i < run.count; ++i) {
              first[gaussian * plane + i] = row.level[c][at + i];
              first[guide * plane + i] = row.inputs[c][at + i] + block.channel[c][i];
              first[detail * plane + i] = block.channel[c][i];
              first[result * plane + i] = lines.results[c][at + i] + block.channel[c][i];
            }
          }
        } else {
          for (int c = 0; c < 3; ++c)
            for (int i = 0; i < kBlock; ++i) block.channel[c][i] += lines.results[c][at + i];
          if (clamp) saturate(block);
          store(block, run, out);
        }
      }
    }
  });
}

}  // namespace
