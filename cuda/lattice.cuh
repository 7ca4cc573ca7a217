// Trilinear lookup in a packed 3D LUT.
#pragma once

#include "pixels.cuh"

// LUTs as (L, D, D, D, 4): RGB and a spare, so that one load brings a node. `stride` is 0 for a shared LUT.
struct Lattice {
  float4* nodes;
  Index size, stride;
};

// A pixel's cell: its lowest node, and how far along each axis the pixel lies.
struct Cell {
  int node;
  float3 along;
};

INLINE Cell locate(float3 pixel, int size) {
  const float3 position = saturate(pixel) * float(size - 1);
  const int r = min(int(position.x), size - 2), g = min(int(position.y), size - 2), b = min(int(position.z), size - 2);
  return {(b * size + g) * size + r, {position.x - r, position.y - g, position.z - b}};
}

INLINE float3 interpolate(const float4* corner, int size, float3 along) {
  const auto edge = [&](int step) { return mix(rgb(__ldg(corner + step)), rgb(__ldg(corner + step + 1)), along.x); };
  const auto face = [&](int step) { return mix(edge(step), edge(step + size), along.y); };
  return mix(face(0), face(size * size), along.z);
}

INLINE float3 look_up(const Lattice& lattice, Index image, float3 pixel) {
  const Cell cell = locate(pixel, int(lattice.size));
  return interpolate(lattice.nodes + image * lattice.stride + cell.node, int(lattice.size), cell.along);
}
