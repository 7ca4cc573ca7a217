// Between a video frame's three planes and planar RGB of the same sample type, a row at a time.
// Each plane arrives as an image that repeats it in every channel. The second and third have one sample for each cell
// of 1 or 2 columns (`across`) and rows (`down`). A matrix is (3, 4), from code values to code values.
#pragma once

#include "lut.h"
#include "parallel.h"

namespace {

template <class T>
T* row_of(const Image& image, int channel, Index y) {
  return static_cast<T*>(image.data) + channel * image.channel_stride + y * image.row_stride;
}

inline int rounded(float code, int top) {
  const int nearest = int(code + .5f);
  return least(nearest > 0 ? nearest : 0, top);
}

// Calls `visit(sample, y, scratch)` with a sample of the image's type and each cell's first row.
template <class Visit>
void parallel_cells(const Image& image, Index down, Index threads, Index floats, Visit visit) {
  constexpr Index kRows = 16;
  parallel_for((image.height + kRows - 1) / kRows, threads, floats, [&](Index task, Scratch& scratch) {
    for (Index y = task * kRows; y < least(image.height, (task + 1) * kRows); y += down)
      image.sample == Sample::uint8 ? visit(std::uint8_t(), y, scratch) : visit(std::uint16_t(), y, scratch);
  });
}

// What the cells add to each pixel of one channel.
template <int across, class T>
void spread(const T* __restrict second, const T* __restrict third, Index cells, const float* weights,
            float* __restrict terms) {
  const float b = weights[1], c = weights[2], offset = weights[3];
  for (Index x = 0; x < cells; ++x)
    for (int k = 0; k < across; ++k) terms[across * x + k] = b * second[x] + c * third[x] + offset;
}

template <class T>
void add_luma(const T* __restrict luma, float weight, const float* __restrict terms, Index count, T* __restrict out) {
  for (Index x = 0; x < count; ++x) out[x] = T(rounded(weight * luma[x] + terms[x], T(-1)));
}

inline void planes_to_rgb(Index threads, Image first, Image second, Image third, Index across, Index down,
                          Floats matrix, Image out) {
  parallel_cells(out, down, threads, out.width + 1, [&](auto sample, Index top_row, Scratch& scratch) {
    float* const terms = scratch.floats;
    using T = decltype(sample);
    for (int c = 0; c < 3; ++c) {
      const float* weights = matrix.data + 4 * c;
      (across == 2 ? spread<2, T> : spread<1, T>)(row_of<T>(second, 0, top_row / down),
                                                  row_of<T>(third, 0, top_row / down), second.width, weights, terms);
      for (Index y = top_row; y < least(out.height, top_row + down); ++y)
        add_luma(row_of<T>(first, 0, y), weights[0], terms, out.width, row_of<T>(out, c, y));
    }
  });
}

template <class From, class T>
void weigh(const From* __restrict rgb, Index channel_stride, const float* weights, Index count, int top,
           T* __restrict out) {
  const float r = weights[0], g = weights[1], b = weights[2], offset = weights[3];
  for (Index x = 0; x < count; ++x)
    out[x] = T(rounded(r * rgb[x] + g * rgb[channel_stride + x] + b * rgb[2 * channel_stride + x] + offset, top));
}

// The mean of each cell, from its two rows, which may be the same.
template <int across, class T>
void pool(const T* __restrict upper, const T* __restrict lower, Index width, float* __restrict means) {
  for (Index x = 0; x < width / across; ++x) {
    const Index left = across * x, right = left + across - 1;
    means[x] = .25f * (upper[left] + upper[right] + lower[left] + lower[right]);
  }
  if (width % across) means[width / across] = .5f * (upper[width - 1] + lower[width - 1]);
}

struct Planes {
  Image first, second, third;
  Index across, down;

  Index last_row(Index top_row) const { return least(first.height, top_row + down) - 1; }

  // Writes a cell's rows of RGB. `means` is room for three rows of cells.
  template <class T, class From>
  void write(Index top_row, const From* upper, const From* lower, Index channel_stride, const float* matrix, int top,
             float* means) const {
    const Index cells = second.width;
    for (Index y = top_row; y <= last_row(top_row); ++y)
      weigh(y == top_row ? upper : lower, channel_stride, matrix, first.width, top, row_of<T>(first, 0, y));
    for (int c = 0; c < 3; ++c)
      (across == 2 ? pool<2, From> : pool<1, From>)(upper + c * channel_stride, lower + c * channel_stride, first.width,
                                                    means + c * cells);
    weigh(means, cells, matrix + 4, cells, top, row_of<T>(second, 0, top_row / down));
    weigh(means, cells, matrix + 8, cells, top, row_of<T>(third, 0, top_row / down));
  }
};

inline void rgb_to_planes(Index threads, Image image, Floats matrix, Index top, Index across, Index down, Image first,
                          Image second, Image third) {
  const Planes planes{first, second, third, across, down};
  parallel_cells(image, down, threads, 3 * second.width, [&](auto sample, Index y, Scratch& scratch) {
    using T = decltype(sample);
    planes.write<T>(y, row_of<T>(image, 0, y), row_of<T>(image, 0, planes.last_row(y)), image.channel_stride,
                    matrix.data, top, scratch.floats);
  });
}

// One row. `terms` and `rgb` each hold three channels of `stride` floats, which is a whole number of blocks.
template <class T>
[[gnu::flatten]] void look_up_row(const T* __restrict luma, const float* __restrict terms, Index width, Index stride,
                                  const float* matrix, Lattice lattice, float* __restrict rgb) {
  for (Index x = 0; x < width; ++x) rgb[x] = luma[x];
  for (Index x = 0; x < width; x += kBlock) {
    Block pixels;
    for (int c = 0; c < 3; ++c)
      for (int i = 0; i < kBlock; ++i) pixels.channel[c][i] = matrix[4 * c] * rgb[x + i] + terms[c * stride + x + i];
    look_up(lattice, pixels);
    for (int c = 0; c < 3; ++c)
      for (int i = 0; i < kBlock; ++i) rgb[c * stride + x + i] = saturate(pixels.channel[c][i]);
  }
}

// In place. Here the matrices go to and from RGB from 0 to 1.
inline void planes_look_up(Index threads, Image first, Image second, Image third, Index across, Index down,
                           Floats to_rgb, Floats table, Floats from_rgb, Index top) {
  const Planes planes{first, second, third, across, down};
  const Luts luts(table, first);
  const bool widen = luts.repay_widening(threads);
  const Index stride = (first.width + kBlock - 1) / kBlock * kBlock, start = (luts.floats(widen) + 15) / 16 * 16;
  parallel_cells(first, down, threads, start + 9 * stride, [&](auto sample, Index y, Scratch& scratch) {
    using T = decltype(sample);
    float *const terms = scratch.floats + start, *const rows = terms + 3 * stride;
    if (scratch.holds < 0) std::memset(terms, 0, 9 * stride * sizeof(float));  // For the lanes past a row's end.
    const Lattice lattice = luts.pack(0, widen, scratch);
    for (int c = 0; c < 3; ++c)
      (across == 2 ? spread<2, T> : spread<1, T>)(row_of<T>(second, 0, y / down), row_of<T>(third, 0, y / down),
                                                  second.width, to_rgb.data + 4 * c, terms + c * stride);
    const Index last = planes.last_row(y) - y;
    for (Index row = 0; row <= last; ++row)
      look_up_row(row_of<T>(first, 0, y + row), terms, first.width, stride, to_rgb.data, lattice,
                  rows + 3 * row * stride);
    planes.write<T>(y, rows, rows + 3 * last * stride, stride, from_rgb.data, top, terms);
  });
}

}  // namespace
