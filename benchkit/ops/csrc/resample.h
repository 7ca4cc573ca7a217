// Bilinear sampling at every crossing of some rows and columns.
#pragma once

#include "parallel.h"

namespace {

// The two samples around a position along one axis, as offsets. On a whole position, both are the same.
struct Taps {
  Index first, second;
  float along;
};

inline Taps taps(float position, Index length, Index stride) {
  position = least(position > 0.f ? position : 0.f, float(length - 1));
  const Index below = least(Index(position), length - 1);  // As a float, a long side may have been rounded up.
  const float along = position - below;
  return {below * stride, (below + (along > 0 && below + 1 < length)) * stride, along};
}

// `rows` and `columns` hold a position in `image` for each row and column of `out`.
inline void resample(Index threads, Image image, Floats rows, Floats columns, Image out) {
  const Array<Taps> across(out.width);
  for (Index x = 0; x < out.width; ++x) across.at[x] = taps(columns.data[x], image.width, image.column_stride);
  parallel_runs(out, threads, [&](const Run& run, Block& pixels) {
    const Taps y = taps(rows.data[run.y], image.height, image.row_stride);
    with_samples(image, {run.image, 0, 0, 0}, [&](const auto* samples) {
      for (int i = 0; i < run.count; ++i) {
        const Taps x = across.at[run.x + i];
        for (int c = 0; c < 3; ++c) {
          const auto in_row = [&](Index row) {
            const auto* line = samples + c * image.channel_stride + row;
            return mix(decode(line[x.first]), decode(line[x.second]), x.along);
          };
          pixels.channel[c][i] = mix(in_row(y.first), in_row(y.second), y.along);
        }
      }
    });
    store(pixels, run, out);
  });
}

}  // namespace
