// The ridges of a gradient's magnitude, followed from the strong ones through the weak.
#pragma once

#include <math.h>
#include <string.h>

#include "parallel.h"

namespace {

inline void trace_edges(Index threads, Image slopes, float weak, float strong, Floats out) {
  constexpr float kShallow = 0.41421356237f;
  // The maps have a border of zeros, so every pixel has its eight neighbours.
  const Index pitch = slopes.width + 2, size = (slopes.height + 2) * pitch, pixels = slopes.height * slopes.width;
  const Index steps[4] = {1, pitch, pitch + 1, pitch - 1};
  parallel_for(slopes.batch, threads, size, [&](Index image, Scratch& scratch) {
    enum Mark : unsigned char { none, ridge, edge };
    float* const magnitudes = static_cast<float*>(memset(scratch.floats, 0, size * sizeof(float)));
    const Array<unsigned char> directions(size), marks(size);
    const Array<Index> pending(pixels);
    memset(marks.at, none, size);

    Block block{};
    for_each_run(slopes, {image * pixels, (image + 1) * pixels}, [&](const Run& run) {
      load(slopes, run, block);
      for (Index i = 0, at = (run.y + 1) * pitch + run.x + 1; i < run.count; ++i) {
        const float across = block.channel[1][i], down = block.channel[2][i], x = fabsf(across), y = fabsf(down);
        magnitudes[at + i] = block.channel[0][i];
        directions.at[at + i] = y <= kShallow * x ? 0 : x <= kShallow * y ? 1 : (across > 0) == (down > 0) ? 2 : 3;
      }
    });

    Index count = 0;
    for (Index at = pitch; at < size - pitch; ++at) {
      const float own = magnitudes[at];
      if (!(own > weak)) continue;  // Nor is the border.
      const Index step = steps[directions.at[at]];
      if (own > magnitudes[at - step] && own > magnitudes[at + step]) marks.at[at] = own > strong ? edge : ridge;
      if (marks.at[at] == edge) pending.at[count++] = at;
    }
    while (count) {
      const Index at = pending.at[--count];
      for (int n = 0; n < 8; ++n) {
        const Index next = n < 4 ? at + steps[n] : at - steps[n - 4];
        if (marks.at[next] == ridge) marks.at[pending.at[count++] = next] = edge;
      }
    }

    for (Index y = 0; y < slopes.height; ++y)
      for (Index x = 0; x < slopes.width; ++x)
        out.data[image * pixels + y * slopes.width + x] = marks.at[(y + 1) * pitch + x + 1] == edge;
  });
}

}  // namespace
