// What module.cpp and each instruction set's build of kernels.cpp share.
//
// Plain data only. The linker keeps one copy of an inline function, and if that were the AVX-512 one,
// older processors would crash in it. For the same reason the kernels use no standard-library templates.
#pragma once

#include <cstdint>

using Index = std::int64_t;

// Pixels that a kernel handles at a time.
constexpr int kBlock = 64;

enum class Sample { float32, uint8, uint16 };

// A (B, 3, H, W) tensor. Strides count samples. `data` is null for an output that nobody asked for.
struct Image {
  void* data;
  Sample sample;
  Index batch, height, width;
  Index batch_stride, channel_stride, row_stride, column_stride;
};

// Pixels [begin, end), counted through (B, H, W).
struct Span {
  Index begin, end;
};

// A LUT as (D, D, D, 4): RGB and a spare per node, so that one 256-bit load brings two neighbours.
// A wide one is (D, D, D, 16): each node's cache line also holds its red, green and red-green neighbours,
// so a pixel reads two aligned lines. That is faster once enough pixels repay the longer packing.
struct Lattice {
  float* nodes;
  int size;
  bool wide = false;
};

// The curve guide's parameters; guide.h has their order.
struct Curves {
  const float* values;
  int knots;
};

// Bilateral grids as (B, stages, height, width, depth, 12).
struct Grids {
  const float* values;
  int stages, height, width, depth;
  Index row_size;
  // Where each row and column of the image lies, from 0 to 1. `columns` runs a block past the last.
  const float *rows, *columns;
  bool dense;  // Whether `columns` never falls, and has several pixels to a node.
};

struct Kernels {
  void (*pack_lut)(const float* lut, Lattice lattice);
  void (*widen_lut)(Lattice narrow, Lattice wide);
  void (*unpack_lut)(Lattice lattice, float* lut);
  void (*lut_forward)(const Image& image, Lattice lattice, bool clamp, const Image& out, Span span);
  void (*lut_backward)(const Image& image, Lattice lattice, const Image& grad_out, const Image& grad_image,
                       Lattice grad_lattice, Span span);
  void (*guide_forward)(const Image& image, Curves curves, float* out, Span span);
  void (*guide_backward)(const Image& image, Curves curves, const float* grad_out, const Image& grad_image,
                         float* grad_curves, float* scratch, Span span);
  void (*slice_forward)(const Image& image, const Grids& grids, Curves curves, const float* guides, bool clamp,
                        const Image& out, float* scratch, Span whole_rows);
  void (*slice_backward)(const Image& image, const Grids& grids, const float* guides, const Image& grad_out,
                         const Image& grad_image, float* grad_grids, float* grad_guides, float* scratch, Index index,
                         int band);
  void (*resample)(const Image& image, const float* rows, const float* columns, const Image& out, Span span);
};

extern const Kernels portable_kernels, avx2_kernels, avx512_kernels;
