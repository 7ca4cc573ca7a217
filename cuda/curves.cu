// A piecewise-linear curve for each channel, then a LUT if there is one; and the curves' gradients.
#include "lattice.cuh"
#include "sums.cuh"

// `values` and `nodes` are (L, 3, size). Null `nodes` are even, and `stride` is 0 for shared curves.
struct ChannelCurves {
  const float *values, *nodes;
  Index size, stride;
};

// Where a value lies on its curve. `side` is -1 at or below the first node, and 1 at or above the last.
struct Point {
  int segment, side;
  float along, value, slope;
};

INLINE Point point_on(const ChannelCurves& curves, Index image, int channel, float x) {
  const Index row = image * curves.stride + channel * curves.size;
  const int segments = int(curves.size) - 1;
  const auto node = [&](int k) { return curves.nodes ? __ldg(curves.nodes + row + k) : float(k) / segments; };
  const float first = node(0), last = node(segments);
  x = x == x ? x : 0.f;
  x = x > first ? x : first;
  x = x < last ? x : last;
  int k = 0;
  if (curves.nodes) {
    for (int left = segments; left > 1; left -= left / 2)
      if (x >= node(k + left / 2)) k += left / 2;
  } else {
    k = min(int(x * segments), segments - 1);
  }
  const float start = node(k), width = node(k + 1) - start, per_unit = width > 0 ? 1 / width : 0.f;
  const float from = __ldg(curves.values + row + k), rise = __ldg(curves.values + row + k + 1) - from;
  const float along = (x - start) * per_unit;
  return {k, !(x > first) ? -1 : !(x < last), along, from + along * rise, rise * per_unit};
}

KERNEL curves_forward(Image image, ChannelCurves curves, Lattice lattice, Index clamp, Image out) {
  const Place at = place_in(image, 4);
  if (!at.count) return;
  const auto follow = [&](int channel, float x) { return point_on(curves, at.image, channel, x).value; };
  Quad quad = load_quad(image, at);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float3 colour{follow(0, quad.pixel[i].x), follow(1, quad.pixel[i].y), follow(2, quad.pixel[i].z)};
    if (lattice.nodes) colour = look_up(lattice, at.image, colour);
    quad.pixel[i] = clamp ? saturate(colour) : colour;
  }
  store_quad(quad, out, at);
}

// `shares` is (B, 3, size + 1, 2): the gradient that each segment's two ends get.
// The first and last segments are the flat ones beyond the curve's ends.
KERNEL curves_backward(Image image, ChannelCurves curves, Image grad_out, Image grad_image, Sums shares) {
  const Place at = place_in(image, 1);
  const auto through = [&](int channel, float x, float grad) {
    const Point point = point_on(curves, at.image, channel, x);
    if (shares.values) {
      const int segment = point.side < 0 ? 0 : point.side ? int(curves.size) : point.segment + 1;
      const float along = point.side ? float(point.side < 0) : point.along;
      const Runs runs(at.count ? segment : -1);
      const float left = runs.sum(grad - grad * along), right = runs.sum(grad * along);
      if (runs.is_first && at.count) {
        const Index ends = 2 * ((3 * at.image + channel) * (curves.size + 1) + segment);
        shares.add(ends, left);
        shares.add(ends + 1, right);
      }
    }
    return point.side || x != x ? 0.f : grad * point.slope;
  };
  const float3 pixel = load(image, at), grad = load(grad_out, at);
  const float3 result{through(0, pixel.x, grad.x), through(1, pixel.y, grad.y), through(2, pixel.z, grad.z)};
  if (grad_image.data) store(result, grad_image, at);
}
