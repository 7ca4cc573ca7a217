// Bilinear sampling at every crossing of some rows and columns.
#pragma once

#include "pixels.h"

namespace {

// The two samples around a position along one axis, as offsets. On a whole position, both are the same.
struct Taps {
  Index first, second;
  float along;

  Taps(float position, Index length, Index stride) {
    position = position > 0.f ? position : 0.f;
    const Index below = least(Index(least(position, float(length))), length - 1);
    along = position - below;
    first = below * stride;
    second = first + (along > 0 && below + 1 < length) * stride;
  }
};

// `rows` and `columns` hold a position in `image` for each row and column of `out`.
inline void resample(const Image& image, const float* rows, const float* columns, const Image& out, Span span) {
  Block pixels{};
  for_each_run(out, span, [&](const Run& run) {
    const Taps y(rows[run.y], image.height, image.row_stride);
    with_samples(image, {run.image, 0, 0, 0}, [&](const auto* samples) {
      for (int i = 0; i < run.count; ++i) {
        const Taps x(columns[run.x + i], image.width, image.column_stride);
        for (int c = 0; c < 3; ++c) {
          const auto across = [&](Index row) {
            const auto* line = samples + c * image.channel_stride + row;
            return mix(decode(line[x.first]), decode(line[x.second]), x.along);
          };
          pixels.channel[c][i] = mix(across(y.first), across(y.second), y.along);
        }
      }
    });
    store(pixels, run, out);
  });
  finish_stores();
}

}  // namespace
