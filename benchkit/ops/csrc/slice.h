// Slicing bilateral grids of affine colour transforms, and the gradients of that.
//
// A row of pixels shares one position between two rows of the grid. Those two are blended once, into a
// "sheet" in scratch memory, which leaves each pixel to interpolate along x and z only.
#pragma once

#include "guide.h"

namespace {

// Bilateral grids as (B, stages, height, width, depth, 12).
struct Grids {
  const float* values;
  int stages, height, width, depth;
  Index row_size;
  // Where each row and column of the image lies, from 0 to 1. `columns` is a copy that runs a block past the last.
  const float* rows;
  Array<float> columns;
  bool dense;  // Whether `columns` never falls, and has several pixels to a node.

  Grids(const Floats& cells, const Floats& of_rows, const Floats& of_columns)
      : values(cells.data), rows(of_rows.data), columns(of_columns.shape[0] + kBlock) {
    const Index *shape = cells.shape, count = of_columns.shape[0];
    stages = int(shape[1]), height = int(shape[2]), width = int(shape[3]), depth = int(shape[4]);
    row_size = Index(width) * depth * 12;
    for (Index x = 0; x < count + kBlock; ++x) columns.at[x] = of_columns.data[least(x, count - 1)];
    dense = count >= 4 * width;
    for (Index x = 0; dense && x < count; ++x) dense = columns.at[x] <= columns.at[x + 1];
  }
};

// A position among `size` nodes: the node below it, and how far it lies toward the next.
struct Between {
  int node;
  float along;
};

// `place` runs from 0 to 1 across the nodes' cells.
inline float position_among(float place, int size) {
  const float position = place * size - .5f;
  return least(position > 0.f ? position : 0.f, size - 1.f);
}

// With one node, `along` is 0.
inline Between between(float place, int size) {
  const float position = position_among(place, size);
  const int node = int(least(position, size > 1 ? size - 2.f : 0.f));
  return {node, position - node};
}

// The two rows of a grid around image row `y`, as offsets into its values.
struct GridRows {
  Index top, bottom;
  float along;

  GridRows(const Grids& grids, Index image, int stage, Index y) {
    const Between row = between(grids.rows[y], grids.height);
    top = ((image * grids.stages + stage) * grids.height + row.node) * grids.row_size;
    bottom = top + (grids.height > 1) * grids.row_size;
    along = row.along;
  }
};

inline void blend_rows(const Grids& grids, GridRows rows, float* __restrict sheet) {
  const float *top = grids.values + rows.top, *bottom = grids.values + rows.bottom;
  for (Index n = 0; n < grids.row_size; ++n) sheet[n] = mix(top[n], bottom[n], rows.along);
}

// Each pixel's cell in a sheet of (x, z, 12), and the steps from it to the next nodes.
struct SheetCells {
  alignas(64) int offset[kBlock];
  Plane x, z;
  int right, deeper;

  SheetCells(const Grids& grids, const Run& run, const Plane& guide)
      : right(grids.width > 1 ? 12 * grids.depth : 0), deeper(grids.depth > 1 ? 12 : 0) {
    const float* columns = grids.columns.at + run.x;
    const int width = grids.width, depth = grids.depth;
#pragma omp simd
    for (int i = 0; i < kBlock; ++i) {
      const Between column = between(columns[i], width), layer = between(guide.at[i], depth);
      offset[i] = 12 * (column.node * depth + layer.node);
      x.at[i] = column.along;
      z.at[i] = layer.along;
    }
  }
};

// [o][i] holds output channel o's three weights and its offset, for pixel i.
struct Transforms {
  alignas(64) float of[3][kBlock][4];
};

inline void slice(const float* sheet, const SheetCells& cells, Transforms& __restrict out) {
  for (int i = 0; i < kBlock; ++i)
    for (int o = 0; o < 3; ++o) {
      const float *near = sheet + cells.offset[i] + 4 * o, *far = near + cells.deeper;
      const float x = cells.x.at[i], z = cells.z.at[i];
      const Index right = cells.right;
#pragma omp simd simdlen(4)
      for (int k = 0; k < 4; ++k)
        out.of[o][i][k] = mix(mix(near[k], near[right + k], x), mix(far[k], far[right + k], x), z);
    }
}

inline Block transform(const Transforms& transforms, const Block& pixels) {
  Block out;
  for (int o = 0; o < 3; ++o)
    for (int i = 0; i < kBlock; ++i) {
      const float* t = transforms.of[o][i];
      out.channel[o][i] =
          t[3] + t[0] * pixels.channel[0][i] + t[1] * pixels.channel[1][i] + t[2] * pixels.channel[2][i];
    }
  return out;
}

#ifdef __AVX2__

inline Vector positions_among(Vector places, int size) {
  return smaller(larger(places * float(size) - .5f, 0), size - 1);
}

inline Vector tent(Vector distance) { return larger(1.f - Vector(Indices(distance) & 0x7FFFFFFF), 0); }

// Neighbouring pixels of a photo lie among the same few nodes. So each of those nodes is visited once for a
// whole vector of pixels, each weighing it by its own distance, and nothing is gathered or shuffled.
inline void apply_by_node(const float* sheet, const Grids& grids, const Run& run, const Plane& guide, Block& pixels) {
  const int width = grids.width, depth = grids.depth;
  constexpr int kVectors = kBlock / kLanes;
  Vector x[kVectors], z[kVectors];
  Indices below[kVectors];
  for (int v = 0; v < kVectors; ++v) {
    x[v] = positions_among(reinterpret_cast<const Unaligned*>(grids.columns.at + run.x)[v], width);
    z[v] = positions_among(vectors(guide.at)[v], depth);
    below[v] = __builtin_convertvector(smaller(z[v], depth - 2), Indices);
  }
  for (int v = 0; v * kLanes < run.count; ++v) {
    const auto lanes = [&](int c) -> Vector& { return vectors(pixels.channel[c])[v]; };
    const Vector r = lanes(0), g = lanes(1), b = lanes(2);
    Vector red{}, green{}, blue{};
    const auto add = [&](const float* t, Vector weight) {
      const auto affine = [&](const float* row) { return row[3] + row[0] * r + row[1] * g + row[2] * b; };
      red += weight * affine(t), green += weight * affine(t + 4), blue += weight * affine(t + 8);
    };
    const int first = int(x[v][0]), last = least(int(x[v][kLanes - 1]) + 1, width - 1);
    const auto each_column = [&](auto visit) {
      Vector distance = x[v] - float(first);
      for (int column = first; column <= last; ++column, distance -= 1.f)
        visit(sheet + 12 * Index(column) * depth, tent(distance));
    };
    if (const int layer = below[v][0]; all_are(below[v], layer)) {  // As most are: between the same two layers.
      const Vector along = z[v] - __builtin_convertvector(below[v], Vector);
      each_column([&](const float* nodes, Vector weight) {
        add(nodes + 12 * layer, weight - weight * along);
        add(nodes + 12 * layer + 12, weight * along);
      });
    } else {
      const Indices bits = 3 << below[v];  // One for each layer that the pixel reads.
      unsigned touched = 0;
#pragma omp simd reduction(| : touched)
      for (int i = 0; i < kLanes; ++i) touched |= bits[i];
      each_column([&](const float* nodes, Vector weight) {
        for (unsigned rest = touched; rest; rest &= rest - 1)
          add(nodes + 12 * __builtin_ctz(rest), weight * tent(z[v] - float(__builtin_ctz(rest))));
      });
    }
    lanes(0) = red, lanes(1) = green, lanes(2) = blue;
  }
}

#endif

inline void apply_sheet(const float* sheet, const Grids& grids, const Run& run, const Plane& guide, Block& pixels) {
#ifdef __AVX2__
  if (grids.dense && grids.depth >= 2 && grids.depth <= 30) return apply_by_node(sheet, grids, run, guide, pixels);
#endif
  Transforms transforms;
  slice(sheet, SheetCells(grids, run, guide), transforms);
  pixels = transform(transforms, pixels);
}

// The pixels as they would be without this illumination. NaN passes through each bound.
inline void divide_by(const Block& __restrict lights, float darkest, Block& __restrict pixels) {
  for (int c = 0; c < 3; ++c)
    for (int i = 0; i < kBlock; ++i) {
      const float lowest = pixels.channel[c][i] > darkest ? pixels.channel[c][i] : darkest;
      pixels.channel[c][i] /= least(1.f, lowest > lights.channel[c][i] ? lowest : lights.channel[c][i]);
    }
}

// Takes each pixel through every stage before the next is read. A stage's guide comes from its curves or,
// when there are none, from `guides`. `scratch` holds one sheet a stage.
inline void slice_forward(Index threads, Image image, Floats cells, Floats rows, Floats columns, Floats packed,
                          Floats guides, Index clamp, float darkest, Image out) {
  const Grids grids(cells, rows, columns);
  const Index size = packed.shape[1], end = all_pixels(image).end, step = (1 + (1 << 14) / image.width) * image.width;
  parallel_for((end + step - 1) / step, threads, grids.stages * grids.row_size, [&](Index task, Scratch& scratch) {
    Block pixels{};
    for_each_run(image, {task * step, least(end, (task + 1) * step)}, [&](const Run& run) {
      load(image, run, pixels);
      for (int stage = 0; stage < grids.stages; ++stage) {
        float* const sheet = scratch.floats + stage * grids.row_size;
        if (run.x == 0) blend_rows(grids, GridRows(grids, run.image, stage, run.y), sheet);
        const Plane guide = guides.data ? load_plane(guides.data, image, run)
                                        : unclamped_guide(pixels, Curves::of(packed.data + stage * size, size));
        apply_sheet(sheet, grids, run, guide, pixels);
      }
      if (darkest > 0) {
        const Block lights = pixels;
        load(image, run, pixels);
        divide_by(lights, darkest, pixels);
      }
      if (clamp) saturate(pixels);
      store(pixels, run, out);
    });
  });
}

// A node's 12 values are handled as one vector of 16. Gradients are summed at that stride, so that none overlap.
constexpr int kNode = 16;

// Shares each pixel's gradient among the four nodes of its cell, and finds those of its colour and of its depth.
inline void differentiate_run(const float* sheet, const SheetCells& cells, const Block& pixels, const Block& grad,
                              int count, float* grad_sheet, Block& grad_pixels, Plane& grad_depth) {
  static constexpr float is_output[3][kNode] = {
      {1, 1, 1, 1}, {0, 0, 0, 0, 1, 1, 1, 1}, {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1}};
  static constexpr float is_input[7 + kNode] = {0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1};  // From 3 - input.
  alignas(64) float of_depth[kBlock][kNode], of_colour[kBlock][kNode];
  const int right = cells.right, deeper = cells.deeper;
  for (int i = 0; i < count; ++i) {
    const float x = cells.x.at[i], z = cells.z.at[i];
    const float* node = sheet + cells.offset[i];
    alignas(64) float outer[kNode];
#pragma omp simd
    for (int k = 0; k < kNode; ++k) {
      const float g = grad.channel[0][i] * is_output[0][k] + grad.channel[1][i] * is_output[1][k] +
                      grad.channel[2][i] * is_output[2][k];
      outer[k] = g * (is_input[k] + pixels.channel[0][i] * is_input[3 + k] + pixels.channel[1][i] * is_input[2 + k] +
                      pixels.channel[2][i] * is_input[1 + k]);
      const float near = mix(node[k], node[right + k], x), far = mix(node[deeper + k], node[right + deeper + k], x);
      of_depth[i][k] = (far - near) * outer[k];
      of_colour[i][k] = g * mix(near, far, z);
    }
    float* const sums = grad_sheet + unsigned(cells.offset[i]) / 12 * kNode;
    const auto add = [&](int step, float weight) {
#pragma omp simd
      for (int k = 0; k < kNode; ++k) sums[step / 12 * kNode + k] += weight * outer[k];
    };
    add(0, (1 - x) * (1 - z));
    add(deeper, (1 - x) * z);
    add(right, x * (1 - z));
    add(right + deeper, x * z);
  }
  alignas(64) float depths[kBlock][4] = {}, colours[kBlock][4] = {};
  for (int i = 0; i < count; ++i)
#pragma omp simd simdlen(4)
    for (int k = 0; k < 4; ++k) {
      depths[i][k] = of_depth[i][k] + of_depth[i][4 + k] + of_depth[i][8 + k];
      colours[i][k] = of_colour[i][k] + of_colour[i][4 + k] + of_colour[i][8 + k];
    }
  for (int i = 0; i < kBlock; ++i) {
    grad_depth.at[i] = depths[i][0] + depths[i][1] + depths[i][2] + depths[i][3];
    for (int c = 0; c < 3; ++c) grad_pixels.channel[c][i] = colours[i][c];
  }
}

// Handles the rows of one image that lie between grid rows `band` and `band + 1`, and adds into those two alone.
// `scratch` holds two sheets.
inline void differentiate_band(const Image& image, const Grids& grids, const float* guides, const Image& grad_out,
                               const Image& grad_image, float* grad_grids, float* grad_guides, float* scratch,
                               Index index, int band) {
  const Index nodes = grids.row_size / 12;
  float *const grad_sheet = scratch, *const sheet = scratch + nodes * kNode;
  for (int k = 0; k < 4; ++k) sheet[grids.row_size + k] = 0;  // The last node's spare lanes.
  Block pixels{}, grad{}, result;
  for (Index y = 0; y < image.height; ++y) {
    if (between(grids.rows[y], grids.height).node != band) continue;
    const GridRows rows(grids, index, 0, y);
    blend_rows(grids, rows, sheet);
    for (Index n = 0; n < nodes * kNode; ++n) grad_sheet[n] = 0;

    const Index first = (index * image.height + y) * image.width;
    for_each_run(image, {first, first + image.width}, [&](const Run& run) {
      load(image, run, pixels);
      load(grad_out, run, grad);
      const Plane guide = load_plane(guides, image, run);
      const SheetCells cells(grids, run, guide);
      Plane grad_guide;
      differentiate_run(sheet, cells, pixels, grad, run.count, grad_sheet, result, grad_guide);
      for (int i = 0; i < kBlock; ++i) {
        const float position = guide.at[i] * grids.depth - .5f;
        grad_guide.at[i] = ((position > 0) & (position < grids.depth - 1)) ? grad_guide.at[i] * grids.depth : 0.f;
      }
      store_plane(grad_guide, image, run, grad_guides);
      if (grad_image.data) store(result, run, grad_image);
    });

    const auto add_to = [&](float* row, float weight) {
      for (Index node = 0; node < nodes; ++node)
        for (int o = 0; o < 3; ++o)
#pragma omp simd simdlen(4)
          for (int k = 0; k < 4; ++k) row[12 * node + 4 * o + k] += weight * grad_sheet[kNode * node + 4 * o + k];
    };
    add_to(grad_grids + rows.top, 1 - rows.along);
    add_to(grad_grids + rows.bottom, rows.along);
  }
}

// Neighbouring bands add into the same row of the grid, so the even ones go first and the odd ones after.
inline void slice_backward(Index threads, Image image, Floats cells, Floats rows, Floats columns, Floats guides,
                           Image grad_out, Image grad_image, Floats grad_cells, Floats grad_guides) {
  const Grids grids(cells, rows, columns);
  const Index bands = (grids.height + 1) / 2;
  for (int parity = 0; parity < 2; ++parity)
    parallel_for(image.batch * bands, threads, grids.row_size / 12 * 2 * kNode, [&](Index task, Scratch& scratch) {
      differentiate_band(image, grids, guides.data, grad_out, grad_image, grad_cells.data, grad_guides.data,
                         scratch.floats, task / bands, int(task % bands) * 2 + parity);
    });
}

}  // namespace
