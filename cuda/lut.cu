// Trilinear and tetrahedral lookup in a 3D LUT, and its gradients.
#include "lattice.cuh"
#include "sums.cuh"

KERNEL pack_lut(const float* luts, Index count, Lattice lattice) {
  const Index n = Index(blockIdx.x) * blockDim.x + threadIdx.x, nodes = lattice.size * lattice.size * lattice.size;
  if (n >= count * nodes) return;
  const float* red = luts + n / nodes * 2 * nodes + n;
  lattice.nodes[n] = {red[0], red[nodes], red[2 * nodes], 0};
}

KERNEL lut_forward(Image image, Lattice lattice, Index clamp, Index tetrahedral, Image out) {
  const Place at = place_in(image, 4);
  if (!at.count) return;
  Quad quad = load_quad(image, at);
  if (tetrahedral) {
#pragma unroll
    for (int i = 0; i < 4; ++i) quad.pixel[i] = look_up_tetrahedron(lattice, at.image, quad.pixel[i]);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) quad.pixel[i] = look_up(lattice, at.image, quad.pixel[i]);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) quad.pixel[i] = clamp ? saturate(quad.pixel[i]) : quad.pixel[i];
  store_quad(quad, out, at);
}

// The lookup is linear along each axis of a cell, so its rise is the difference between opposite faces.
INLINE float3 rises(const float4* nodes, int size, Cell cell, float3 grad) {
  const float3 t = cell.along;
  const auto rise = [&](float3 low, float3 high) {
    return dot(grad, interpolate(nodes + cell.node, size, high) - interpolate(nodes + cell.node, size, low));
  };
  return {rise({0, t.y, t.z}, {1, t.y, t.z}), rise({t.x, 0, t.z}, {t.x, 1, t.z}), rise({t.x, t.y, 0}, {t.x, t.y, 1})};
}

// In a tetrahedron it is that of the walk's step along the axis.
INLINE float3 rises(const float4* nodes, int size, const Walk& walk, float3 grad) {
  float3 found{};
#pragma unroll
  for (int k = 0; k < 3; ++k) {
    const int step = walk.node[k + 1] - walk.node[k];
    const float rise = dot(grad, rgb(__ldg(nodes + walk.node[k + 1])) - rgb(__ldg(nodes + walk.node[k])));
    found = {step == 1 ? rise : found.x, step == size ? rise : found.y, step > size ? rise : found.z};
  }
  return found;
}

// `grad_luts` is (L, 3, D, D, D).
KERNEL lut_backward(Image image, Lattice lattice, Index tetrahedral, Image grad_out, Image grad_image, Sums grad_luts) {
  const Place at = place_in(image, 1);
  const int size = int(lattice.size);
  const float3 pixel = load(image, at), grad = load(grad_out, at);
  const Cell cell = locate(pixel, size);
  const Walk walk = walk_through(cell, size);

  if (grad_image.data) {
    const float4* nodes = lattice.nodes + at.image * lattice.stride;
    const float3 rise = tetrahedral ? rises(nodes, size, walk, grad) : rises(nodes, size, cell, grad);
    const auto slope = [&](float value, float by) { return value > 0 && value < 1 ? by * (size - 1) : 0.f; };
    store({slope(pixel.x, rise.x), slope(pixel.y, rise.y), slope(pixel.z, rise.z)}, grad_image, at);
  }
  if (!grad_luts.values) return;

  const Index nodes = Index(size) * size * size;
  const auto add = [&](const Runs& runs, int node, float weight) {
    const float3 total{runs.sum(grad.x * weight), runs.sum(grad.y * weight), runs.sum(grad.z * weight)};
    if (runs.is_first && at.count) {
      const Index red = 3 * at.image * lattice.stride + node;
      grad_luts.add(red, total.x);
      grad_luts.add(red + nodes, total.y);
      grad_luts.add(red + 2 * nodes, total.z);
    }
  };
  if (tetrahedral) {
#pragma unroll
    for (int k = 0; k < 4; ++k) add(Runs(at.count ? walk.node[k] : -1), walk.node[k], walk.weight[k]);
    return;
  }
  const Runs runs(at.count ? cell.node : -1);
  const float3 t = cell.along;
#pragma unroll
  for (int corner = 0; corner < 8; ++corner) {
    const int r = corner & 1, g = corner >> 1 & 1, b = corner >> 2;
    add(runs, cell.node + (b * size + g) * size + r, (r ? t.x : 1 - t.x) * (g ? t.y : 1 - t.y) * (b ? t.z : 1 - t.z));
  }
}
