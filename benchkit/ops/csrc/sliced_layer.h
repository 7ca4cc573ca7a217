// A linear layer whose weights are sliced from a bilateral grid, each input's at its own depth, and its gradients.
//
// Maps are (B, H, W, channels). Guides differ too much for pixels to share work, so the vectors run along the outputs.
#pragma once

#include "slice.h"

namespace {

// A grid as (B, rows, columns, terms, depth, outputs), where the terms are the inputs and then the offset.
template <int kOutputs>
struct SlicedLayer {
  // The weights of two neighbouring depths are read as two vectors. Those of three outputs overlap, to stay in bounds.
  static constexpr int kWidth = kOutputs == 3 ? 4 : kOutputs, kSpare = kWidth - kOutputs;

  Floats maps, guides, grid;
  Index top, left, whole_height, whole_width;
  Index height = maps.shape[1], width = maps.shape[2];
  int rows = int(grid.shape[1]), columns = int(grid.shape[2]), terms = int(grid.shape[3]), depth = int(grid.shape[4]);
  Index cell = Index(terms) * depth * kOutputs, right = (columns > 1) * cell, below = (rows > 1) * columns * cell;

  // The four cells around a pixel.
  struct Corners {
    Index at[4];
    float share[4];
  };

  Between row_of(Index y) const { return between(float(top + y) / whole_height, rows); }

  // Calls `visit(pixel, corners)` along a row, with the pixel's place in a (B, H, W) array.
  template <class Visit>
  void each_pixel(Index image, Index y, Visit visit) const {
    const Between row = row_of(y);
    for (Index x = 0; x < width; ++x) {
      const Between column = between(float(left + x) / whole_width, columns);
      const Index at = ((image * rows + row.node) * columns + column.node) * cell;
      const float u = column.along, v = row.along;
      visit((image * height + y) * width + x, Corners{{at, at + right, at + below, at + below + right},
                                                      {(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v}});
    }
  }

  float input(Index pixel, int term) const { return term + 1 < terms ? maps.data[pixel * (terms - 1) + term] : 1.f; }
  float place(Index pixel, int term) const { return guides.data[pixel * terms + term] * .5f + .5f; }

  float blend(const Corners& corners, Index offset) const {
    const float* values = grid.data + offset;
    return corners.share[0] * values[corners.at[0]] + corners.share[1] * values[corners.at[1]] +
           corners.share[2] * values[corners.at[2]] + corners.share[3] * values[corners.at[3]];
  }

  void forward(Index threads, float* out) const {
    parallel_for(maps.shape[0] * height, threads, 2 * width * terms, [&](Index row, Scratch& scratch) {
      float* const along = scratch.floats;
      int* const nodes = reinterpret_cast<int*>(along + width * terms);
      const SlicedLayer own = *this;  // Which no store can alias.
#pragma omp simd
      for (Index n = 0; n < own.width * own.terms; ++n) {
        const Between z = between(own.guides.data[row * own.width * own.terms + n] * .5f + .5f, own.depth);
        nodes[n] = z.node * kOutputs, along[n] = z.along;
      }
      Index n = 0;
      own.each_pixel(row / height, row % height, [&](Index pixel, const Corners& corners) {
        float near[kWidth] = {}, far[kWidth] = {};
        for (int term = 0; term < own.terms; ++term, ++n) {
          const Index offset = term * own.depth * kOutputs + nodes[n];
          const float value = own.input(pixel, term), deep = value * along[n], shallow = value - deep;
#pragma omp simd simdlen(kWidth)
          for (int o = 0; o < kWidth; ++o) {
            near[o] += shallow * own.blend(corners, offset + o);
            far[o] += deep * own.blend(corners, offset + kOutputs - kSpare + o);
          }
        }
        for (int o = 0; o < kOutputs; ++o) out[pixel * kOutputs + o] = near[o] + far[kSpare + o];
      });
    });
  }

  void differentiate(Index pixel, const Corners& corners, const float* __restrict grad, float* __restrict grad_maps,
                     float* __restrict grad_guides, float* __restrict grad_grid) const {
    for (int term = 0; term < terms; ++term) {
      const Between z = between(place(pixel, term), depth);
      const Index offset = (term * depth + z.node) * kOutputs;
      const float value = input(pixel, term), position = place(pixel, term) * depth - .5f;
      float near = 0, far = 0, both[2 * kOutputs];
#pragma omp simd reduction(+ : near, far)
      for (int o = 0; o < kOutputs; ++o) {
        near += grad[o] * blend(corners, offset + o), far += grad[o] * blend(corners, offset + kOutputs + o);
        both[o] = grad[o] * value * (1 - z.along), both[kOutputs + o] = grad[o] * value * z.along;
      }
      if (term + 1 < terms) grad_maps[pixel * (terms - 1) + term] = mix(near, far, z.along);
      grad_guides[pixel * terms + term] = position > 0 && position < depth - 1 ? (far - near) * value * depth / 2 : 0;
      for (int corner = 0; corner < 4; ++corner) {
        float* const sums = grad_grid + corners.at[corner] + offset;
        for (int o = 0; o < 2 * kOutputs; ++o) sums[o] += corners.share[corner] * both[o];
      }
    }
  }

  // A band of pixels adds into the two rows of the grid around it, so the even bands go first and the odd ones after.
  void backward(Index threads, const float* grad, float* grad_maps, float* grad_guides, float* grad_grid) const {
    const Index bands = (rows + 1) / 2;
    for (int parity = 0; parity < 2; ++parity)
      parallel_for(maps.shape[0] * bands, threads, 0, [&](Index task, Scratch&) {
        for (Index y = 0; y < height; ++y)
          if (row_of(y).node == task % bands * 2 + parity)
            each_pixel(task / bands, y, [&](Index pixel, const Corners& corners) {
              differentiate(pixel, corners, grad + pixel * kOutputs, grad_maps, grad_guides, grad_grid);
            });
      });
  }
};

inline void layer_forward(Index threads, Floats maps, Floats guides, Floats grid, Index top, Index left, Index height,
                          Index width, Floats out) {
  if (grid.shape[5] == 3)
    return SlicedLayer<3>{maps, guides, grid, top, left, height, width}.forward(threads, out.data);
  SlicedLayer<8>{maps, guides, grid, top, left, height, width}.forward(threads, out.data);
}

inline void layer_backward(Index threads, Floats maps, Floats guides, Floats grid, Index top, Index left, Index height,
                           Index width, Floats grad, Floats grad_maps, Floats grad_guides, Floats grad_grid) {
  const auto run = [&](const auto& layer) {
    layer.backward(threads, grad.data, grad_maps.data, grad_guides.data, grad_grid.data);
  };
  if (grid.shape[5] == 3) return run(SlicedLayer<3>{maps, guides, grid, top, left, height, width});
  run(SlicedLayer<8>{maps, guides, grid, top, left, height, width});
}

}  // namespace
