// Soft joint histograms. A value's share of a bin is the difference of two sigmoids, one at each of its edges.
//
// With u = exp(sharpness * (edge - position)) at a bin's lower edge, they are 1 / (1 + u) and 1 / (1 + u * growth).
// From one bin to the next, u grows by that same factor, so a value needs one exponential for all its bins.
#pragma once

#include <math.h>
#include <string.h>

#include "parallel.h"

namespace {

constexpr int kBins = 256, kReach = 4, kNearBins = 2 * kReach + 1;
constexpr float kSharpness = 2.5f, kGrowth = 12.182493960703473f;  // exp(kSharpness)

// A row's nine columns are moved as one vector of 16, and tables are padded so that it always fits.
constexpr int kWindow = 16, kBinsInRow = kBins + kWindow, kPaddedBins = (kBins + 2 * kReach) * kBinsInRow;
// exp(kSharpness * (bin - kReach)), then zeros, which give no share.
alignas(64) constexpr float kGrowths[kWindow] = {
    4.539992976e-5f, 5.530843701e-4f, 6.737946999e-3f, 8.208499862e-2f, 1.f,
    12.18249396f,    148.4131591f,    1808.042414f,    22026.46579f};

// For |x| < 80. Unlike the library's, it is vectorised.
inline float exponential(float x) {
  const int whole = int(x * 1.44269504f + 127.5f), bits = whole << 23;
  const float r = x - (whole - 127) * .693359375f + (whole - 127) * 2.12194440e-4f;
  float power;
  memcpy(&power, &bits, sizeof power);
  return power * (1 + r * (1 + r * (.5f + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720)))))));
}

inline float share_of_bin(float u) { return u / (1 + u) * ((kGrowth - 1) / (1 + u * kGrowth)); }

// The share's derivative by the value.
inline float slope_of_bin(float u) {
  const float lower = 1 / (1 + u), upper = 1 / (1 + u * kGrowth);
  return kSharpness * kBins * (kGrowth - 1) * (u * lower) * upper * (1 - lower - upper);
}

// Each value's own bin, and u at that bin's lower edge. It is 0 far beyond the bins, and NaN for NaN.
struct OwnBins {
  alignas(64) int bin[3][kBlock];
  alignas(64) float u[3][kBlock];

  explicit OwnBins(const Block& pixels) {
    for (int c = 0; c < 3; ++c)
      for (int i = 0; i < kBlock; ++i) {
        const float value = pixels.channel[c][i];
        bin[c][i] = int(least(saturate(value) * kBins, kBins - 1.f));
        const float gap = bin[c][i] - value * kBins;
        const bool is_near = fabsf(gap) < 24;  // Tiny shares count where a whole channel lies outside.
        const float near = exponential(is_near ? kSharpness * gap : 0.f);
        u[c][i] = is_near ? near : value == value ? 0.f : value;
      }
  }
};

// `of_bin(u)` for the bins around each value.
struct NearBins {
  alignas(64) float at[3][kNearBins][kBlock];

  template <class OfBin>
  NearBins(const OwnBins& own, OfBin of_bin) {
    for (int c = 0; c < 3; ++c)
      for (int n = 0; n < kNearBins; ++n)
        for (int i = 0; i < kBlock; ++i) at[c][n][i] = of_bin(own.u[c][i] * kGrowths[n]);
  }
};

inline void count_run(const Block& first, const Block& second, int count, float* tables) {
  const OwnBins rows(first), columns(second);
  const NearBins shares(rows, [](float u) { return share_of_bin(u); });
  for (int i = 0; i < count; ++i)
    for (int c = 0; c < 3; ++c) {  // Innermost, as neighbours in one channel would wait for each other's stores.
      float* const corner = tables + c * kPaddedBins + rows.bin[c][i] * kBinsInRow + columns.bin[c][i];
      alignas(64) float across[kWindow];
#pragma omp simd
      for (int k = 0; k < kWindow; ++k) across[k] = share_of_bin(columns.u[c][i] * kGrowths[k]);
      for (int n = 0; n < kNearBins; ++n) {
        const float share = shares.at[c][n][i];
#pragma omp simd
        for (int k = 0; k < kWindow; ++k) corner[n * kBinsInRow + k] += share * across[k];
      }
    }
}

// `sums` is (parts, B, 3, kBins, kBins): each part of an image is counted on its own.
inline void histogram_forward(Index threads, Image image, Image other, Floats sums) {
  join_rows(image, other);
  const Index parts = sums.shape[0], pixels = image.height * image.width;
  parallel_for(parts * image.batch, threads, 3 * kPaddedBins, [&](Index task, Scratch& scratch) {
    const Index index = task % image.batch;
    const Span part = piece({index * pixels, (index + 1) * pixels}, task / image.batch, parts);
    float* const total = sums.data + task * 3 * kBins * kBins;
    memset(total, 0, 3 * kBins * kBins * sizeof(float));
    Block first{}, second{};
    // In a flat picture one long sum would grow until it no longer felt a pixel.
    for (Index begin = part.begin; begin < part.end; begin += 1 << 14) {
      memset(scratch.floats, 0, 3 * kPaddedBins * sizeof(float));
      for_each_run(image, {begin, least(part.end, begin + (1 << 14))}, [&](const Run& run) {
        load(image, run, first);
        load(other, run, second);
        count_run(first, second, run.count, scratch.floats);
      });
      for (int row = 0; row < 3 * kBins; ++row) {
        const float* counted = scratch.floats + row / kBins * kPaddedBins + (row % kBins + kReach) * kBinsInRow;
        for (int k = 0; k < kBins; ++k) total[row * kBins + k] += counted[kReach + k];
      }
    }
  });
}

// The gradient of `image`. `grad` is (B, 3, kPaddedBins), with zeros around the bins.
inline void histogram_backward(Index threads, Image image, Image other, Floats grad, Image out) {
  join_rows(image, other, out);
  parallel_runs(image, threads, [&](const Run& run, Block& pixels) {
    load(image, run, pixels);
    const OwnBins rows(pixels);
    load(other, run, pixels);
    const OwnBins columns(pixels);
    const NearBins slopes(rows, [](float u) { return slope_of_bin(u); });
    const NearBins shares(columns, [](float u) { return share_of_bin(u); });
    for (int c = 0; c < 3; ++c) {
      const float* table = grad.data + (run.image * 3 + c) * kPaddedBins;
      alignas(64) float down[kBlock][kWindow];
      for (int i = 0; i < kBlock; ++i) {
        const float* corner = table + rows.bin[c][i] * kBinsInRow + columns.bin[c][i];
#pragma omp simd
        for (int k = 0; k < kWindow; ++k) {
          float sum = 0;
          for (int n = 0; n < kNearBins; ++n) sum += slopes.at[c][n][i] * corner[n * kBinsInRow + k];
          down[i][k] = sum;
        }
      }
      for (int i = 0; i < kBlock; ++i) {
        float sum = 0;
        for (int k = 0; k < kNearBins; ++k) sum += down[i][k] * shares.at[c][k][i];
        pixels.channel[c][i] = sum;
      }
    }
    store(pixels, run, out);
  });
}

}  // namespace
