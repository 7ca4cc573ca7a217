// The curve guide: a colour matrix, a piecewise-linear curve for each channel, and a projection to one value.
#pragma once

#include "parallel.h"
#include "vectors.h"

namespace {

// The flat vector that `Curves.pack` makes, and where each parameter lies in it.
struct Curves {
  const float* values;
  int knots;

  static Curves of(const float* values, Index size) { return {values, int(size - 16) / 6}; }

  float operator[](int at) const { return values[at]; }
  int matrix(int c, int input) const { return 3 * c + input; }
  int bias(int c) const { return 9 + c; }
  int projection(int c) const { return 12 + c; }
  int offset() const { return 15; }
  int shift(int c, int k) const { return 16 + c * knots + k; }
  int slope(int c, int k) const { return 16 + (3 + c) * knots + k; }
  int size() const { return 16 + 6 * knots; }
};

inline Plane mixed_channel(const Block& pixels, Curves curves, int c) {
  const float* row = curves.values + curves.matrix(c, 0);
  const float bias = curves[curves.bias(c)];
  Plane mixed;
  for (int i = 0; i < kBlock; ++i)
    mixed.at[i] = bias + row[0] * pixels.channel[0][i] + row[1] * pixels.channel[1][i] + row[2] * pixels.channel[2][i];
  return mixed;
}

#ifdef __AVX2__
[[gnu::noinline]] inline Plane unclamped_guide(const Block& pixels, Curves curves) {
  constexpr int kAbreast = 4;  // Vectors whose channel and sum stay in registers through all the knots.
  const Vector *r = vectors(pixels.channel[0]), *g = vectors(pixels.channel[1]), *b = vectors(pixels.channel[2]);
  Plane guide;
#pragma GCC unroll 1
  for (int first = 0; first < kBlock / kLanes; first += kAbreast) {
    Vector sums[kAbreast], mixed[kAbreast];
    for (Vector& sum : sums) sum = curves[curves.offset()] - Vector{};
#pragma GCC unroll 1
    for (int c = 0; c < 3; ++c) {
      const float *row = curves.values + curves.matrix(c, 0), bias = curves[curves.bias(c)];
      Vector bent[kAbreast];
      for (int v = 0; v < kAbreast; ++v) {
        mixed[v] = bias + row[0] * r[first + v] + row[1] * g[first + v] + row[2] * b[first + v];
        bent[v] = Vector{};
      }
      for (int k = 0; k < curves.knots; ++k) {
        const float shift = curves[curves.shift(c, k)], slope = curves[curves.slope(c, k)];
        for (int v = 0; v < kAbreast; ++v) bent[v] += slope * rectified(mixed[v] - shift);
      }
      for (int v = 0; v < kAbreast; ++v) sums[v] += curves[curves.projection(c)] * bent[v];
    }
    for (int v = 0; v < kAbreast; ++v) vectors(guide.at)[first + v] = sums[v];
  }
  return guide;
}
#else
inline Plane unclamped_guide(const Block& pixels, Curves curves) {
  Plane guide;
  for (float& value : guide.at) value = curves[curves.offset()];
  for (int c = 0; c < 3; ++c) {
    const Plane mixed = mixed_channel(pixels, curves, c);
    for (int k = 0; k < curves.knots; ++k) {
      const float shift = curves[curves.shift(c, k)];
      const float slope = curves[curves.slope(c, k)] * curves[curves.projection(c)];
#pragma omp simd
      for (int i = 0; i < kBlock; ++i) {
        const float past = mixed.at[i] - shift;
        guide.at[i] += slope * (0.f > past ? 0.f : past);
      }
    }
  }
  return guide;
}
#endif

inline void guide_forward(Index threads, Image image, Floats packed, Floats out) {
  join_rows(image);
  const Curves curves = Curves::of(packed.data, packed.shape[0]);
  parallel_runs(image, threads, [&](const Run& run, Block& pixels) {
    load(image, run, pixels);
    Plane guide = unclamped_guide(pixels, curves);
    for (float& value : guide.at) value = saturate(value);
    store_plane(guide, image, run, out.data);
  });
}

// Each parameter's gradient is summed lane by lane in `scratch`, and across the lanes only at the end.
// Inlined into its task, it is a tenth slower with AVX-512.
[[gnu::noinline]] inline void differentiate_guide(const Image& image, Curves curves, const float* grad_out,
                                                  const Image& grad_image, float* grad_curves, float* scratch,
                                                  Span span) {
  const auto sums = [&](int parameter) { return scratch + parameter * kBlock; };
  for (int n = 0; n < curves.size() * kBlock; ++n) scratch[n] = 0;
  Block pixels{};
  for_each_run(image, span, [&](const Run& run) {
    load(image, run, pixels);
    const Plane guide = unclamped_guide(pixels, curves);
    Plane grad = load_plane(grad_out, image, run);
    for (int i = 0; i < kBlock; ++i) {
      grad.at[i] = ((guide.at[i] > 0) & (guide.at[i] < 1)) ? grad.at[i] : 0.f;
      sums(curves.offset())[i] += grad.at[i];
    }
    Block result{};
    for (int c = 0; c < 3; ++c) {
      const Plane mixed = mixed_channel(pixels, curves, c);
      const float projection = curves[curves.projection(c)];
      Plane grad_mixed{};
      for (int k = 0; k < curves.knots; ++k) {
        const float shift = curves[curves.shift(c, k)], slope = curves[curves.slope(c, k)];
#pragma omp simd
        for (int i = 0; i < kBlock; ++i) {
          const float past = mixed.at[i] - shift, passed = past > 0 ? grad.at[i] : 0.f;
          sums(curves.projection(c))[i] += passed * past * slope;
          sums(curves.slope(c, k))[i] += passed * past * projection;
          sums(curves.shift(c, k))[i] -= passed * slope * projection;
          grad_mixed.at[i] += passed * slope * projection;
        }
      }
      for (int i = 0; i < kBlock; ++i) sums(curves.bias(c))[i] += grad_mixed.at[i];
      for (int input = 0; input < 3; ++input) {
        const float weight = curves[curves.matrix(c, input)];
#pragma omp simd
        for (int i = 0; i < kBlock; ++i) {
          sums(curves.matrix(c, input))[i] += grad_mixed.at[i] * pixels.channel[input][i];
          result.channel[input][i] += grad_mixed.at[i] * weight;
        }
      }
    }
    if (grad_image.data) store(result, run, grad_image);
  });
  for (int parameter = 0; parameter < curves.size(); ++parameter) {
    grad_curves[parameter] = 0;
    for (int i = 0; i < kBlock; ++i) grad_curves[parameter] += sums(parameter)[i];
  }
}

// `sums` is (parts, P): each part of the pixels sums into a row of its own.
inline void guide_backward(Index threads, Image image, Floats packed, Floats grad_out, Image grad_image, Floats sums) {
  join_rows(image, grad_image);
  const Index parts = sums.shape[0], size = sums.shape[1];
  parallel_for(parts, threads, size * kBlock, [&](Index part, Scratch& scratch) {
    differentiate_guide(image, Curves::of(packed.data, size), grad_out.data, grad_image, sums.data + part * size,
                        scratch.floats, piece(all_pixels(image), part, parts));
  });
}

}  // namespace
