// The bilateral filter, a row at a time: each row of the disc is decoded once, and serves all its taps.
#pragma once

#include <math.h>
#include <string.h>

#include "parallel.h"

namespace {

inline Index mirror(Index place, Index length) {
  const Index period = length > 1 ? 2 * length - 2 : 1, within = (place < 0 ? -place : place) % period;
  return least(within, period - within);
}

// For an exponent of 0 or less, to within a rounding. Unlike `exp2f`, it is vectorised.
inline float power_of_two(float exponent) {
  exponent = exponent > -60.f ? exponent : -60.f;
  const int whole = int(exponent - .5f), bits = (whole + 127) << 23;
  const float rest = exponent - whole;
  float scale, series = 1.3266971e-3f;
  memcpy(&scale, &bits, sizeof scale);
  const float terms[] = {9.6754599e-3f, 5.5507425e-2f, .24022122f, .69314694f, 1.0000001f};
  for (float term : terms) series = series * rest + term;
  return scale * series;
}

struct Weighing {
  Block centre, changes;
  Plane weights;
};

// Adds the pixels of three lines that are `line_size` apart, at a spatial weight of 2 to the power of `nearness`.
inline void weigh(const float* __restrict line, Index line_size, float nearness, float colour_fall,
                  Weighing& __restrict sums) {
#pragma omp simd
  for (int i = 0; i < kBlock; ++i) {
    const float red = line[i] - sums.centre.channel[0][i], green = line[line_size + i] - sums.centre.channel[1][i],
                blue = line[2 * line_size + i] - sums.centre.channel[2][i];
    const float distance = fabsf(red) + fabsf(green) + fabsf(blue);
    const float weight = power_of_two(nearness + colour_fall * distance * distance);
    sums.changes.channel[0][i] += weight * red;
    sums.changes.channel[1][i] += weight * green;
    sums.changes.channel[2][i] += weight * blue;
    sums.weights.at[i] += weight;
  }
}

inline void bilateral_filter(Index threads, Image image, Index radius, Index stride, float space_fall,
                             float colour_fall, Image out) {
  const Index blocks = (image.width + kBlock - 1) / kBlock, line_size = blocks * kBlock + 2 * radius;
  const Index sums_size = blocks * sizeof(Weighing) / sizeof(float), reach = radius / stride * stride;
  parallel_for(image.batch * image.height, threads, sums_size + 3 * line_size, [&](Index task, Scratch& scratch) {
    const Index index = task / image.height, y = task % image.height;
    Weighing* const sums = reinterpret_cast<Weighing*>(scratch.floats);
    float* const lines = scratch.floats + sums_size + radius;
    memset(scratch.floats, 0, (sums_size + 3 * line_size) * sizeof(float));
    const auto run_at = [&](Index row, Index block) {
      return Run{index, row, block * kBlock, int(least<Index>(kBlock, image.width - block * kBlock))};
    };
    for (Index block = 0; block < blocks; ++block) load(image, run_at(y, block), sums[block].centre);

    Block pixels{};
    for (Index down = -reach; down <= reach; down += stride) {
      for (Index block = 0, row = mirror(y + down, image.height); block < blocks; ++block) {
        load(image, run_at(row, block), pixels);
        for (int c = 0; c < 3; ++c) memcpy(lines + c * line_size + block * kBlock, pixels.channel[c], sizeof(Plane));
      }
      Index span = reach;
      while (span * span + down * down > radius * radius) span -= stride;
      for (Index beyond = 1; beyond <= span; ++beyond) {
        const Index last = image.width - 1, left = mirror(beyond, image.width);
        for (float* line = lines; line < lines + 3 * line_size; line += line_size)
          line[-beyond] = line[left], line[last + beyond] = line[last - left];
      }
      for (Index block = 0; block < blocks; ++block)
        for (Index across = -span; across <= span; across += stride)
          weigh(lines + block * kBlock + across, line_size, space_fall * (down * down + across * across), colour_fall,
                sums[block]);
    }
    for (Index block = 0; block < blocks; ++block) {
      auto& [centre, changes, weights] = sums[block];
      for (int c = 0; c < 3; ++c)
        for (int i = 0; i < kBlock; ++i) centre.channel[c][i] += changes.channel[c][i] / weights.at[i];
      store(centre, run_at(y, block), out);
    }
  });
}

}  // namespace
