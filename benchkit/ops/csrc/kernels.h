// What module.cpp and each instruction set's build of kernels.cpp share.
//
// Plain data only. The linker keeps one copy of an inline function, and if that were the AVX-512 one,
// older processors would crash in it. For the same reason the kernels use no standard-library templates.
#pragma once

#include <cstdint>

using Index = std::int64_t;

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

struct Kernels {
  void (*pack_lut)(const float* lut, Lattice lattice);
  void (*widen_lut)(Lattice narrow, Lattice wide);
  void (*unpack_lut)(Lattice lattice, float* lut);
  void (*lut_forward)(const Image& image, Lattice lattice, bool clamp, const Image& out, Span span);
  void (*lut_backward)(const Image& image, Lattice lattice, const Image& grad_out, const Image& grad_image,
                       Lattice grad_lattice, Span span);
};

extern const Kernels portable_kernels, avx2_kernels, avx512_kernels;
