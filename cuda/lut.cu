// Trilinear lookup in a 3D LUT, and its gradients.
#include "lattice.cuh"
#include "sums.cuh"

KERNEL pack_lut(const float* luts, Index count, Lattice lattice) {
  const Index n = Index(blockIdx.x) * blockDim.x + threadIdx.x, nodes = lattice.size * lattice.size * lattice.size;
  if (n >= count * nodes) return;
  const float* red = luts + n / nodes * 2 * nodes + n;
  lattice.nodes[n] = {red[0], red[nodes], red[2 * nodes], 0};
}

KERNEL lut_forward(Image image, Lattice lattice, Index clamp, Image out) {
  const Place at = place_in(image, 4);
  if (!at.count) return;
  Quad quad = load_quad(image, at);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float3 colour = look_up(lattice, at.image, quad.pixel[i]);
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
