// The curve guide: a colour matrix, a piecewise-linear curve for each channel, and a projection to one value.
#pragma once

#include "pixels.h"

namespace {

// Where each parameter lies in the flat vector that `Curves.pack` makes.
struct CurveLayout {
  int knots;

  int matrix(int c, int input) const { return 3 * c + input; }
  int bias(int c) const { return 9 + c; }
  int projection(int c) const { return 12 + c; }
  int offset() const { return 15; }
  int shift(int c, int k) const { return 16 + c * knots + k; }
  int slope(int c, int k) const { return 16 + (3 + c) * knots + k; }
  int size() const { return 16 + 6 * knots; }
};

struct Plane {
  alignas(64) float at[kBlock];
};

inline Plane mixed_channel(const Block& pixels, Curves curves, int c) {
  const CurveLayout layout{curves.knots};
  const float* row = curves.values + layout.matrix(c, 0);
  const float bias = curves.values[layout.bias(c)];
  Plane mixed;
  for (int i = 0; i < kBlock; ++i)
    mixed.at[i] = bias + row[0] * pixels.channel[0][i] + row[1] * pixels.channel[1][i] + row[2] * pixels.channel[2][i];
  return mixed;
}

inline Plane unclamped_guide(const Block& pixels, Curves curves) {
  const CurveLayout layout{curves.knots};
  Plane guide;
  for (float& value : guide.at) value = curves.values[layout.offset()];
  for (int c = 0; c < 3; ++c) {
    const Plane mixed = mixed_channel(pixels, curves, c);
    for (int k = 0; k < curves.knots; ++k) {
      const float shift = curves.values[layout.shift(c, k)];
      const float slope = curves.values[layout.slope(c, k)] * curves.values[layout.projection(c)];
#pragma omp simd
      for (int i = 0; i < kBlock; ++i) {
        const float past = mixed.at[i] - shift;
        guide.at[i] += slope * (0.f > past ? 0.f : past);
      }
    }
  }
  return guide;
}

inline Index flat_index(const Image& image, const Run& run) {
  return (run.image * image.height + run.y) * image.width + run.x;
}

// The run's values in a contiguous (B, H, W) array, then zeros.
inline Plane load_plane(const float* values, const Image& image, const Run& run) {
  Plane plane{};
  values += flat_index(image, run);
  for (int i = 0; i < run.count; ++i) plane.at[i] = values[i];
  return plane;
}

inline void store_plane(const Plane& plane, const Image& image, const Run& run, float* values) {
  values += flat_index(image, run);
  for (int i = 0; i < run.count; ++i) values[i] = plane.at[i];
}

inline void guide_forward(const Image& image, Curves curves, float* out, Span span) {
  Block pixels{};
  for_each_run(image, span, [&](const Run& run) {
    load(image, run, pixels);
    Plane guide = unclamped_guide(pixels, curves);
    for (float& value : guide.at) value = saturate(value);
    store_plane(guide, image, run, out);
  });
}

// Each parameter's gradient is summed lane by lane in `scratch`, and across the lanes only at the end.
inline void guide_backward(const Image& image, Curves curves, const float* grad_out, const Image& grad_image,
                           float* grad_curves, float* scratch, Span span) {
  const CurveLayout layout{curves.knots};
  const auto sums = [&](int parameter) { return scratch + parameter * kBlock; };
  for (int n = 0; n < layout.size() * kBlock; ++n) scratch[n] = 0;
  Block pixels{};
  for_each_run(image, span, [&](const Run& run) {
    load(image, run, pixels);
    const Plane guide = unclamped_guide(pixels, curves);
    Plane grad = load_plane(grad_out, image, run);
    for (int i = 0; i < kBlock; ++i) {
      grad.at[i] = ((guide.at[i] > 0) & (guide.at[i] < 1)) ? grad.at[i] : 0.f;
      sums(layout.offset())[i] += grad.at[i];
    }
    Block result{};
    for (int c = 0; c < 3; ++c) {
      const Plane mixed = mixed_channel(pixels, curves, c);
      const float projection = curves.values[layout.projection(c)];
      Plane grad_mixed{};
      for (int k = 0; k < curves.knots; ++k) {
        const float shift = curves.values[layout.shift(c, k)], slope = curves.values[layout.slope(c, k)];
#pragma omp simd
        for (int i = 0; i < kBlock; ++i) {
          const float past = mixed.at[i] - shift, passed = past > 0 ? grad.at[i] : 0.f;
          sums(layout.projection(c))[i] += passed * past * slope;
          sums(layout.slope(c, k))[i] += passed * past * projection;
          sums(layout.shift(c, k))[i] -= passed * slope * projection;
          grad_mixed.at[i] += passed * slope * projection;
        }
      }
      for (int i = 0; i < kBlock; ++i) sums(layout.bias(c))[i] += grad_mixed.at[i];
      for (int input = 0; input < 3; ++input) {
        const float weight = curves.values[layout.matrix(c, input)];
#pragma omp simd
        for (int i = 0; i < kBlock; ++i) {
          sums(layout.matrix(c, input))[i] += grad_mixed.at[i] * pixels.channel[input][i];
          result.channel[input][i] += grad_mixed.at[i] * weight;
        }
      }
    }
    if (grad_image.data) store(result, run, grad_image);
  });
  for (int parameter = 0; parameter < layout.size(); ++parameter) {
    grad_curves[parameter] = 0;
    for (int i = 0; i < kBlock; ++i) grad_curves[parameter] += sums(parameter)[i];
  }
  finish_stores();
}

}  // namespace
