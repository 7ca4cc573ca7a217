// A linear layer whose weights are sliced from a bilateral grid, each input's at its own depth, and its gradients.
#include "cells.cuh"
#include "sums.cuh"

typedef Tensor<float> Maps;  // Of any number of channels.
constexpr int kMostOutputs = 8;

// A grid as (B, rows, columns, terms, depth, outputs), where the terms are the inputs and then the offset.
struct Layer {
  const float* values;
  Index rows, columns, terms, depth, outputs;
  Index top, left, height, width;  // Where the maps begin in the whole image, and its size.
};

INLINE float& channel_of(const Maps& maps, Place at, int channel) {
  return address(maps, at)[channel * maps.channel_stride];
}

// One of the eight nodes that a term's weights are mixed from.
struct Node {
  Index offset;
  float across, along;  // Its shares in the image's plane and in depth.
};

INLINE Between row_of(const Layer& layer, Place at) {
  return between(float(layer.top + at.y) / layer.height, layer.rows);
}

INLINE Between column_of(const Layer& layer, Place at) {
  return between(float(layer.left + at.x) / layer.width, layer.columns);
}

INLINE Node node_of(const Layer& layer, Index image, int term, Between y, Between x, Between z, int corner) {
  const bool low = corner & 4, right = corner & 2, deep = corner & 1;
  const Index cell = (image * layer.rows + (low ? y.high : y.low)) * layer.columns + (right ? x.high : x.low);
  return {((cell * layer.terms + term) * layer.depth + (deep ? z.high : z.low)) * layer.outputs,
          (low ? y.along : 1 - y.along) * (right ? x.along : 1 - x.along), deep ? z.along : 1 - z.along};
}

KERNEL layer_forward(Maps maps, Maps guides, Layer layer, Maps out) {
  const Place at = place_in(maps, 1);
  if (!at.count) return;
  const Between y = row_of(layer, at), x = column_of(layer, at);
  float sums[kMostOutputs] = {};
  for (int term = 0; term < layer.terms; ++term) {
    const Between z = between(channel_of(guides, at, term), layer.depth);
    const float value = term + 1 < layer.terms ? channel_of(maps, at, term) : 1.f;
#pragma unroll
    for (int corner = 0; corner < 8; ++corner) {
      const Node node = node_of(layer, at.image, term, y, x, z, corner);
#pragma unroll
      for (int o = 0; o < kMostOutputs; ++o)
        if (o < layer.outputs) sums[o] += value * node.across * node.along * __ldg(layer.values + node.offset + o);
    }
  }
#pragma unroll
  for (int o = 0; o < kMostOutputs; ++o)
    if (o < layer.outputs) channel_of(out, at, o) = sums[o];
}

KERNEL layer_backward(Maps maps, Maps guides, Layer layer, Maps grad_out, Maps grad_maps, Maps grad_guides,
                      Sums grad_grid) {
  const Place at = place_in(maps, 1);
  const Between y = row_of(layer, at), x = column_of(layer, at);
  const int depth = int(layer.depth);
  for (int term = 0; term < layer.terms; ++term) {
    const bool is_input = at.count && term + 1 < layer.terms;
    const float place = at.count ? channel_of(guides, at, term) : 0.f;
    const float value = is_input ? channel_of(maps, at, term) : 1.f;
    const Between z = between(place, depth);
    const Runs runs(at.count ? x.low * depth + z.low : -1);
    float of_value = 0, slope = 0;
    for (int o = 0; o < layer.outputs; ++o) {
      const float grad = at.count ? channel_of(grad_out, at, o) : 0.f;
      for (int corner = 0; corner < 4; ++corner) {  // Of the upper row. A warp's pixels share their rows.
        const Node upper = node_of(layer, at.image, term, {y.low, y.low, 0}, x, z, corner);
        const Index lower = node_of(layer, at.image, term, y, x, z, corner + 4).offset;
        const float weight = mix(__ldg(layer.values + upper.offset + o), __ldg(layer.values + lower + o), y.along);
        const float share = grad * upper.across, total = runs.sum(share * upper.along * value);
        of_value += share * upper.along * weight;
        slope += (corner & 1 ? share : -share) * weight;
        if (runs.is_first && at.count) {
          grad_grid.add(upper.offset + o, total * (1 - y.along));
          grad_grid.add(lower + o, total * y.along);
        }
      }
    }
    const float position = place * depth - .5f;
    if (is_input) channel_of(grad_maps, at, term) = of_value;
    if (at.count)
      channel_of(grad_guides, at, term) = position > 0 && position < depth - 1 ? slope * value * depth : 0.f;
  }
}
