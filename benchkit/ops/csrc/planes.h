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

inline void rgb_to_planes(Index threads, Image image, Floats matrix, Index top, Index across, Index down, Image first,
                          Image second, Image third) {
  const Index cells = second.width;
  parallel_cells(image, down, threads, 3 * cells, [&](auto sample, Index top_row, Scratch& scratch) {
    float* const means = scratch.floats;
    using T = decltype(sample);
    const Index last_row = least(image.height, top_row + down) - 1;
    for (Index y = top_row; y <= last_row; ++y)
      weigh(row_of<T>(image, 0, y), image.channel_stride, matrix.data, image.width, top, row_of<T>(first, 0, y));
    for (int c = 0; c < 3; ++c)
      (across == 2 ? pool<2, T> : pool<1, T>)(row_of<T>(image, c, top_row), row_of<T>(image, c, last_row), image.width,
                                              means + c * cells);
    weigh(means, cells, matrix.data + 4, cells, top, row_of<T>(second, 0, top_row / down));
    weigh(means, cells, matrix.data + 8, cells, top, row_of<T>(third, 0, top_row / down));
  });
}

// Up to a block of pixels in each of a cell's rows, from `luma[0]` to `luma[1]`, which may be the same.
template <int across, class T>
void look_up_cells(T* const luma[2], T* second, T* third, Index count, const float* decoding, Lattice lattice,
                   const float* coding, int top, Block (&rows)[2]) {
  const Index cells = (count + across - 1) / across, last = luma[1] != luma[0];
  Block terms;
  for (int c = 0; c < 3; ++c) spread<across>(second, third, cells, decoding + 4 * c, terms.channel[c]);
  for (int row = 0; row <= last; ++row) {
    for (int c = 0; c < 3; ++c) {
      const float weight = decoding[4 * c];
#pragma omp simd
      for (Index i = 0; i < count; ++i) rows[row].channel[c][i] = weight * luma[row][i] + terms.channel[c][i];
    }
    look_up(lattice, rows[row]);
    saturate(rows[row]);
    weigh(reinterpret_cast<const float*>(&rows[row]), kBlock, coding, count, top, luma[row]);
  }
  for (int c = 0; c < 3; ++c) pool<across>(rows[0].channel[c], rows[last].channel[c], count, terms.channel[c]);
  weigh(reinterpret_cast<const float*>(&terms), kBlock, coding + 4, cells, top, second);
  weigh(reinterpret_cast<const float*>(&terms), kBlock, coding + 8, cells, top, third);
}

// Flattened, so that the loops of whole blocks have a known length.
template <int across, class T>
[[gnu::flatten]] void look_up_row(T* upper, T* lower, T* second, T* third, Index width, const float* decoding,
                                  Lattice lattice, const float* coding, int top) {
  Block rows[2]{};
  for (Index x = 0; x < width; x += kBlock) {
    T* const luma[2] = {upper + x, lower + x};
    const auto take = [&](Index count) {
      look_up_cells<across>(luma, second + x / across, third + x / across, count, decoding, lattice, coding, top, rows);
    };
    x + kBlock <= width ? take(kBlock) : take(width - x);
  }
}

// In place. Here the matrices go to and from RGB from 0 to 1.
inline void planes_look_up(Index threads, Image first, Image second, Image third, Index across, Index down,
                           Floats decoding, Floats table, Floats coding, Index top) {
  const Luts luts(table, first);
  const bool widen = luts.repay_widening(threads);
  parallel_cells(first, down, threads, luts.floats(widen), [&](auto sample, Index y, Scratch& scratch) {
    using T = decltype(sample);
    (across == 2 ? look_up_row<2, T>
                 : look_up_row<1, T>)(row_of<T>(first, 0, y), row_of<T>(first, 0, least(first.height, y + down) - 1),
                                      row_of<T>(second, 0, y / down), row_of<T>(third, 0, y / down), first.width,
                                      decoding.data, luts.pack(0, widen, scratch), coding.data, top);
  });
}

}  // namespace
