// A LUT in one pass with three grids, each of which holds curves that vary across the picture.
#include "lattice.cuh"

// A grid is a LUT of (column, row, value). At a node of the first two it is one curve, so two loads do for eight.
INLINE float3 in_grid(const Lattice& grids, Index grid, float3 place_and_value) {
  const int size = int(grids.size);
  const Cell cell = locate(place_and_value, size);
  const float4* corner = grids.nodes + grid * grids.stride + cell.node;
  if (cell.along.x != 0 || cell.along.y != 0) return interpolate(corner, size, cell.along);
  return mix(rgb(__ldg(corner)), rgb(__ldg(corner + size * size)), cell.along.z);
}

// `grids` has three for each image.
KERNEL placed_lut(Image image, Lattice grids, Lattice lattice, const float* rows, const float* columns, Index in_series,
                  Index clamp, Image out) {
  const Place at = place_in(image, 4);
  if (!at.count) return;
  const float row = __ldg(rows + at.y);
  Quad quad = load_quad(image, at);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float column = i < at.count ? __ldg(columns + at.x + i) : 0.f;
    const auto of = [&](int channel, float value) {
      return in_grid(grids, 3 * at.image + channel, {column, row, value});
    };
    const float3 pixel = quad.pixel[i], found = of(0, pixel.x) + of(1, pixel.y) + of(2, pixel.z);
    const float3 colour =
        in_series ? look_up_tetrahedron(lattice, at.image, found) : found + look_up(lattice, at.image, pixel);
    quad.pixel[i] = clamp ? saturate(colour) : colour;
  }
  store_quad(quad, out, at);
}
