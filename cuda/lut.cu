// Trilinear lookup in a 3D LUT, and its gradients.
#include "sums.cuh"

// LUTs as (L, D, D, D, 4): RGB and a spare, so that one load brings a node. `stride` is 0 for a shared LUT.
struct Lattice {
  float4* nodes;
  Index size, stride;
};

KERNEL pack_lut(const float* luts, Index count, Lattice lattice) {
  const Index n = Index(blockIdx.x) * blockDim.x + threadIdx.x, nodes = lattice.size * lattice.size * lattice.size;
  if (n >= count * nodes) return;
  const float* red = luts + n / nodes * 2 * nodes + n;
  lattice.nodes[n] = {red[0], red[nodes], red[2 * nodes], 0};
}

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

KERNEL lut_forward(Image image, Lattice lattice, Index clamp, Image out) {
  const Place at = place_in(image, 4);
  if (!at.count) return;
  const float4* nodes = lattice.nodes + at.image * lattice.stride;
  Quad quad = load_quad(image, at);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const Cell cell = locate(quad.pixel[i], int(lattice.size));
    const float3 colour = interpolate(nodes + cell.node, int(lattice.size), cell.along);
    quad.pixel[i] = clamp ? saturate(colour) : colour;
  }
  store_quad(quad, out, at);
}

// `grad_luts` is (L, 3, D, D, D).
KERNEL lut_backward(Image image, Lattice lattice, Image grad_out, Image grad_image, Sums grad_luts) {
  const Place at = place_in(image, 1);
  const int size = int(lattice.size);
  const float3 pixel = load(image, at), grad = load(grad_out, at);
  const Cell cell = locate(pixel, size);
  const float3 t = cell.along;

  if (grad_image.data) {
    // The lookup is linear along each axis of a cell, so its slope is the difference between opposite faces.
    const float4* corner = lattice.nodes + at.image * lattice.stride + cell.node;
    const auto slope = [&](float value, float3 low, float3 high) {
      const float rise = dot(grad, interpolate(corner, size, high) - interpolate(corner, size, low));
      return value > 0 && value < 1 ? rise * (size - 1) : 0.f;
    };
    store({slope(pixel.x, {0, t.y, t.z}, {1, t.y, t.z}), slope(pixel.y, {t.x, 0, t.z}, {t.x, 1, t.z}),
           slope(pixel.z, {t.x, t.y, 0}, {t.x, t.y, 1})},
          grad_image, at);
  }
  if (!grad_luts.values) return;

  const Runs runs(at.count ? cell.node : -1);
  const Index nodes = Index(size) * size * size;
#pragma unroll
  for (int corner = 0; corner < 8; ++corner) {
    const int r = corner & 1, g = corner >> 1 & 1, b = corner >> 2;
    const float3 share = grad * ((r ? t.x : 1 - t.x) * (g ? t.y : 1 - t.y) * (b ? t.z : 1 - t.z));
    const float3 total{runs.sum(share.x), runs.sum(share.y), runs.sum(share.z)};
    if (runs.is_first && at.count) {
      const Index red = 3 * at.image * lattice.stride + cell.node + (b * size + g) * size + r;
      grad_luts.add(red, total.x);
      grad_luts.add(red + nodes, total.y);
      grad_luts.add(red + 2 * nodes, total.z);
    }
  }
}
