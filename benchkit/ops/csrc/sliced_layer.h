// A linear layer whose weights are sliced from a bilateral grid, each input's at its own depth, and its gradients.
//
// Maps are (B, H, W, channels). Guides differ too much for pixels to share work, so the vectors run along the outputs.
#pragma once

#include "convolve.h"
#include "slice.h"

namespace {

// A grid as (B, rows, columns, terms, depth, outputs), where the terms are the inputs and then the offset.
template <int kOutputs>
struct SlicedLayer {
  // The weights of two neighbouring depths are read as two vectors. Those of three outputs overlap, to stay in bounds.
  static constexpr int kWidth = kOutputs == 3 ? 4 : kOutputs, kSpare = kWidth - kOutputs;
  using Part = typename Several<(kWidth < kWide ? kWidth : kWide)>::Type;
  static constexpr int kParts = kWidth * sizeof(float) / sizeof(Part);
  struct Weights {
    Part near[kParts], far[kParts];

    float shallow(int output) const { return reinterpret_cast<const float*>(near)[output]; }
    float deep(int output) const { return reinterpret_cast<const float*>(far)[kSpare + output]; }
  };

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

  static const Part* parts(const float* values) { return reinterpret_cast<const Part*>(values); }

  Weights blend(const Corners& corners, Index offset) const {
    Weights sums{};
    for (int corner = 0; corner < 4; ++corner) {
      const float* const node = grid.data + corners.at[corner] + offset;
      for (int n = 0; n < kParts; ++n) {
        sums.near[n] += corners.share[corner] * parts(node)[n];
        sums.far[n] += corners.share[corner] * parts(node + kOutputs - kSpare)[n];
      }
    }
    return sums;
  }

  void forward(Index threads, float* out) const {
    parallel_for(maps.shape[0] * height, threads, 2 * width * terms, [&](Index row, Scratch& scratch) {
      const SlicedLayer own = *this;  // Which no store can alias.
      float* const along = scratch.floats;
      int* const nodes = reinterpret_cast<int*>(along + width * terms);
#pragma omp simd
      for (Index n = 0; n < own.width * own.terms; ++n) {
        const Between z = between(own.guides.data[row * own.width * own.terms + n], own.depth);
        nodes[n] = z.node, along[n] = z.along;
      }
      Index n = 0;
      own.each_pixel(row / height, row % height, [&](Index pixel, const Corners& corners) {
        Weights sums{};
        for (int term = 0; term < own.terms; ++term, ++n) {
          const Weights weights = own.blend(corners, (Index(term) * own.depth + nodes[n]) * kOutputs);
          const float value = own.input(pixel, term), deep = value * along[n];
          for (int p = 0; p < kParts; ++p)
            sums.near[p] += (value - deep) * weights.near[p], sums.far[p] += deep * weights.far[p];
        }
        for (int o = 0; o < kOutputs; ++o) out[pixel * kOutputs + o] = sums.shallow(o) + sums.deep(o);
      });
    });
  }

  void differentiate(Index pixel, const Corners& corners, const float* __restrict grad, float* __restrict grad_maps,
                     float* __restrict grad_guides, float* __restrict grad_grid) const {
    for (int term = 0; term < terms; ++term) {
      const float guide = guides.data[pixel * terms + term], value = input(pixel, term), position = guide * depth - .5f;
      const Between z = between(guide, depth);
      const Index offset = (Index(term) * depth + z.node) * kOutputs;
      const Weights weights = blend(corners, offset);
      float near = 0, far = 0, both[2 * kOutputs];
      for (int o = 0; o < kOutputs; ++o) {
        near += grad[o] * weights.shallow(o), far += grad[o] * weights.deep(o);
        both[o] = grad[o] * value * (1 - z.along), both[kOutputs + o] = grad[o] * value * z.along;
      }
      if (term + 1 < terms) grad_maps[pixel * (terms - 1) + term] = mix(near, far, z.along);
      grad_guides[pixel * terms + term] = position > 0 && position < depth - 1 ? (far - near) * value * depth : 0;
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
