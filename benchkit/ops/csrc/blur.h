// A Gaussian blur with zeros beyond the edges: down the columns and then along the row, one row at a time.
#pragma once

#include <math.h>
#include <string.h>

#include "parallel.h"

namespace {

constexpr int kMaxBlurRadius = 16;

struct Bell {
#ifdef __GNUC__  // Left to itself, the compiler keeps the sums in memory, which takes twice as long.
  typedef float Register __attribute__((vector_size(__BIGGEST_ALIGNMENT__), may_alias, aligned(4)));
#else
  typedef float Register;
#endif

  int radius;
  float taps[kMaxBlurRadius + 1];  // From the centre outward.

  Bell(float sigma, int reach) : radius(reach) {
    double total = -1;
    for (int k = 0; k <= radius; ++k) total += 2 * (taps[k] = expf(-k * k / (2 * sigma * sigma)));
    for (int k = 0; k <= radius; ++k) taps[k] = float(taps[k] / total);
  }

  // Weighs a block of values from each of `line(-radius)` to `line(radius)`.
  template <class Line>
  void weigh(Line line, float* __restrict out) const {
    constexpr int count = kBlock * sizeof(float) / sizeof(Register);
    const auto at = [&](int k) { return reinterpret_cast<const Register*>(line(k)); };
    Register sums[count];
    for (int i = 0; i < count; ++i) sums[i] = taps[0] * at(0)[i];
    for (int k = 1; k <= radius; ++k) {
      const Register *before = at(-k), *after = at(k);
#pragma GCC unroll 16
      for (int i = 0; i < count; ++i) sums[i] += taps[k] * (before[i] + after[i]);
    }
    for (int i = 0; i < count; ++i) reinterpret_cast<Register*>(out)[i] = sums[i];
  }
};

inline void blur(Index threads, Image image, float sigma, Index radius, Image out) {
  constexpr Index kStrip = 128;  // Rows to a task.
  const Bell bell(sigma, int(radius));
  const Index strips = (image.height + kStrip - 1) / kStrip, blocks = (image.width + kBlock - 1) / kBlock;
  const Index held = 2 * radius + 1, line_size = blocks * kBlock + 2 * kMaxBlurRadius;
  const Index ring_size = blocks * held * 3 * kBlock;
  parallel_for(image.batch * strips, threads, ring_size + 3 * line_size, [&](Index task, Scratch& scratch) {
    const Index index = task / strips, top = task % strips * kStrip, bottom = least(image.height, top + kStrip);
    Block* const ring = reinterpret_cast<Block*>(scratch.floats);  // (blocks, held): the rows last read.
    float* const lines = scratch.floats + ring_size + kMaxBlurRadius;
    memset(scratch.floats, 0, (ring_size + 3 * line_size) * sizeof(float));
    const auto run_at = [&](Index y, Index block) {
      return Run{index, y, block * kBlock, int(least<Index>(kBlock, image.width - block * kBlock))};
    };
    for (Index y = top - 2 * radius; y < bottom; ++y) {
      Index slots[2 * kMaxBlurRadius + 1];  // Of rows y - radius to y + radius.
      for (Index k = 0, slot = (y - top + held) % held; k < held; ++k, slot = slot + 1 < held ? slot + 1 : 0)
        slots[k] = slot;
      for (Index block = 0; block < blocks; ++block) {
        Block* const column = ring + block * held;
        if (y + radius >= image.height)
          column[slots[held - 1]] = {};
        else if (y + radius >= 0)
          load(image, run_at(y + radius, block), column[slots[held - 1]]);
        for (int c = 0; c < 3 && y >= top; ++c)
          bell.weigh([&](int k) { return column[slots[radius + k]].channel[c]; },
                     lines + c * line_size + block * kBlock);
      }
      for (Index block = 0; block < blocks && y >= top; ++block) {
        Block result;
        for (int c = 0; c < 3; ++c)
          bell.weigh([&](int k) { return lines + c * line_size + block * kBlock + k; }, result.channel[c]);
        store(result, run_at(y, block), out);
      }
    }
  });
}

}  // namespace
