// Bilinear sampling at every crossing of some rows and columns.
#include "pixels.cuh"

// The two pixels around a position along one axis. On a whole position, both are the same.
struct Taps {
  Index first, second;
  float along;
};

INLINE Taps taps(float position, Index length) {
  position = fminf(fmaxf(position, 0.f), length - 1);
  const Index below = min(Index(position), length - 1);  // As a float, a long side may have been rounded up.
  return {below, below + (position > below && below + 1 < length), position - below};
}

// `rows` and `columns` hold a position in `image` for each row and column of `out`.
KERNEL resample(Image image, const float* rows, const float* columns, Tensor<float> out) {
  const Place at = place_in(out, 1);
  if (!at.count) return;
  const Taps y = taps(rows[at.y], image.height), x = taps(columns[at.x], image.width);
  const auto across = [&](Index row) {
    return mix(load(image, {at.image, row, x.first, 1}), load(image, {at.image, row, x.second, 1}), x.along);
  };
  store(mix(across(y.first), across(y.second), y.along), out, at);
}
