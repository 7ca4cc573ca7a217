// Blocks that walk down a strip of rows, a thread to a column. The first and last threads only supply neighbours.
#pragma once

#include "pixels.cuh"

constexpr int kStripThreads = 128, kStripRows = 16;  // As in pyramid.py.

struct Strip {
  Index image, top, bottom, x;
  bool is_own;  // Whether the thread writes its column.
};

INLINE Strip strip_in(Index height, Index width) {
  constexpr int own = kStripThreads - 2;
  const unsigned across = unsigned((width + own - 1) / own), down = unsigned((height + kStripRows - 1) / kStripRows);
  const Index top = Index(blockIdx.x / across % down) * kStripRows,
              x = Index(blockIdx.x % across) * own + threadIdx.x - 1;
  const bool is_own = threadIdx.x > 0 && threadIdx.x <= own && x < width;
  return {blockIdx.x / across / down, top, top + kStripRows < height ? top + kStripRows : height, x, is_own};
}

// Three planes of a contiguous float tensor, `plane` apart.
INLINE float3 read_planes(const float* at, Index plane) {
  return {__ldg(at), __ldg(at + plane), __ldg(at + 2 * plane)};
}
INLINE void write_planes(float3 colour, float* at, Index plane) {
  at[0] = colour.x, at[plane] = colour.y, at[2 * plane] = colour.z;
}
