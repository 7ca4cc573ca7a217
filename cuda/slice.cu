// Slicing bilateral grids of affine colour transforms, and the gradients of that.
#include "cells.cuh"
#include "curves.cuh"
#include "sums.cuh"

// Grids as (B, stages, height, width, depth, 3): a float4 holds one output channel's weights and offset.
struct Grids {
  const float4* values;
  Index stages, height, width, depth;
  const float *rows, *columns;  // Where each row and column of the image lies, from 0 to 1.
};

INLINE Index row_offset(const Grids& grids, Index image, int stage, int row) {
  return ((image * grids.stages + stage) * grids.height + row) * grids.width * grids.depth * 3;
}

INLINE float affine(float4 transform, float3 pixel) { return dot(rgb(transform), pixel) + transform.w; }

// `sheet(n)` is float4 number n of the grid's row at this pixel's height.
template <class Sheet>
INLINE float3 transform(Sheet sheet, int depth, Between x, Between z, float3 pixel) {
  const auto channel = [&](int o) {
    const auto at = [&](int column, int layer) { return affine(sheet((column * depth + layer) * 3 + o), pixel); };
    return mix(mix(at(x.low, z.low), at(x.high, z.low), x.along), mix(at(x.low, z.high), at(x.high, z.high), x.along),
               z.along);
  };
  return {channel(0), channel(1), channel(2)};
}

// The value as it would be without this illumination. NaN passes through each bound.
INLINE float divide_by(float light, float darkest, float value) {
  const float lowest = fmaxf(value, darkest), bounded = lowest > light ? lowest : light;
  return value / (bounded > 1.f ? 1.f : bounded);
}

constexpr int kSheetSize = 64 * 8 * 3;

// Takes each pixel through every stage in registers. A stage's guide comes from `guides` or, without them, from
// its curves. A block lies in one row, so it blends the two grid rows around it once, into shared memory.
KERNEL slice_forward(Image image, Grids grids, Curves curves, const float* guides, Index clamp, float darkest,
                     Image out) {
  __shared__ float4 shared_sheet[kSheetSize];
  __shared__ int first_column, last_column;
  const Place at = place_in(image, 4);
  const int depth = int(grids.depth);
  Quad quad = load_quad(image, at);
  Four places;
  int lowest = int(grids.width) - 1, highest = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    places.at[i] = grids.columns[min(at.x + i, image.width - 1)];
    lowest = min(lowest, between(places.at[i], grids.width).low);
    highest = max(highest, between(places.at[i], grids.width).high);
  }
#pragma unroll
  for (int step = 16; step; step /= 2) {
    lowest = min(lowest, __shfl_down_sync(kAllLanes, lowest, step));
    highest = max(highest, __shfl_down_sync(kAllLanes, highest, step));
  }
  if (threadIdx.x == 0) first_column = lowest, last_column = highest;
  __syncthreads();
  if (threadIdx.x % 32 == 0) atomicMin(&first_column, lowest), atomicMax(&last_column, highest);
  __syncthreads();
  const int begin = first_column * depth * 3, length = (last_column + 1) * depth * 3 - begin;
  const Between y = between(grids.rows[at.y], grids.height);

  for (int stage = 0; stage < grids.stages; ++stage) {
    const float4* top = grids.values + row_offset(grids, at.image, stage, y.low);
    const float4* bottom = grids.values + row_offset(grids, at.image, stage, y.high);
    const auto from_grid = [&](int n) { return mix(__ldg(top + n), __ldg(bottom + n), y.along); };
    const auto from_shared = [&](int n) { return shared_sheet[n - begin]; };
    const Four guide = guides ? load_four(guides, image, at)
                              : unclamped_guide(quad, {curves.values + stage * curves.size(), curves.knots});
    const auto apply = [&](auto sheet) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        quad.pixel[i] =
            transform(sheet, depth, between(places.at[i], grids.width), between(guide.at[i], depth), quad.pixel[i]);
    };
    if (length <= kSheetSize) {
      for (int n = threadIdx.x; n < length; n += blockDim.x) shared_sheet[n] = from_grid(begin + n);
      __syncthreads();
      apply(from_shared);
      __syncthreads();
    } else {
      apply(from_grid);
    }
  }
  if (darkest > 0) {
    const Quad given = load_quad(image, at);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float3 light = quad.pixel[i], pixel = given.pixel[i];
      quad.pixel[i] = {divide_by(light.x, darkest, pixel.x), divide_by(light.y, darkest, pixel.y),
                       divide_by(light.z, darkest, pixel.z)};
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) quad.pixel[i] = clamp ? saturate(quad.pixel[i]) : quad.pixel[i];
  store_quad(quad, out, at);
}

// For one stage. `grad_grids` is laid out as the grids.
KERNEL slice_backward(Image image, Grids grids, const float* guides, Image grad_out, Image grad_image, Sums grad_grids,
                      float* grad_guides) {
  const Place at = place_in(image, 1);
  const int depth = int(grids.depth);
  const float3 pixel = load(image, at), grad = load(grad_out, at);
  const float guide = at.count ? guides[flat_index(image, at)] : 0.f;
  const Between x = between(grids.columns[min(at.x, image.width - 1)], grids.width), z = between(guide, depth);
  const Between y = between(grids.rows[at.y], grids.height);
  const Index top = row_offset(grids, at.image, 0, y.low), bottom = row_offset(grids, at.image, 0, y.high);

  const Runs runs(at.count ? x.low * depth + z.low : -1);
  float3 grad_pixel{0, 0, 0};
  float slope = 0;
  for (int corner = 0; corner < 4; ++corner) {
    const bool right = corner & 1, deep = corner & 2;
    const float across = right ? x.along : 1 - x.along, weight = across * (deep ? z.along : 1 - z.along);
#pragma unroll
    for (int o = 0; o < 3; ++o) {
      const int n = ((right ? x.high : x.low) * depth + (deep ? z.high : z.low)) * 3 + o;
      const float4 node = mix(__ldg(grids.values + top + n), __ldg(grids.values + bottom + n), y.along);
      const float of_channel = o == 0 ? grad.x : o == 1 ? grad.y : grad.z, share = of_channel * weight;
      grad_pixel = grad_pixel + rgb(node) * share;
      slope += (deep ? across : -across) * of_channel * affine(node, pixel);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const float total = runs.sum(share * (k == 0 ? pixel.x : k == 1 ? pixel.y : k == 2 ? pixel.z : 1.f));
        if (runs.is_first && at.count) {
          grad_grids.add(4 * (top + n) + k, total * (1 - y.along));
          grad_grids.add(4 * (bottom + n) + k, total * y.along);
        }
      }
    }
  }
  const float position = guide * depth - .5f;
  if (at.count) grad_guides[flat_index(image, at)] = position > 0 && position < depth - 1 ? slope * depth : 0.f;
  if (grad_image.data) store(grad_pixel, grad_image, at);
}
