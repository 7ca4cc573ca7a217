// Trilinear and tetrahedral lookup in a packed 3D LUT.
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

// A pixel's walk from the lowest node of its cell to the highest, along the axes in the order of how far it lies.
// The four nodes on the way are its tetrahedron. In a tie, red goes before green before blue.
struct Walk {
  int node[4];
  float weight[4];
};

INLINE Walk walk_through(Cell cell, int size) {
  const float r = cell.along.x, g = cell.along.y, b = cell.along.z, high = r >= g ? r : g, low = r >= g ? g : r;
  const int ahead = r >= g ? 1 : size, behind = r >= g ? size : 1, blue = size * size, start = cell.node;
  const float most = high >= b ? high : b, middle = high < b ? high : low < b ? b : low, least = low < b ? low : b;
  return {
      {start, start + (high >= b ? ahead : blue), start + ahead + (low >= b ? behind : blue), start + 1 + size + blue},
      {1 - most, most - middle, middle - least, least}};
}

INLINE float3 look_up_tetrahedron(const Lattice& lattice, Index image, float3 pixel) {
  const Walk walk = walk_through(locate(pixel, int(lattice.size)), int(lattice.size));
  const float4* nodes = lattice.nodes + image * lattice.stride;
  const auto term = [&](int k) { return rgb(__ldg(nodes + walk.node[k])) * walk.weight[k]; };
  return term(0) + term(1) + term(2) + term(3);
}
