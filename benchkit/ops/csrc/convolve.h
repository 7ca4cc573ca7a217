// A convolution of small channels-last maps with its leaky ReLU, and their gradients. A task is one map.
// All three are matrix products that read their patches in place, through tables of offsets.
#pragma once

#include <string.h>

#include "parallel.h"
#include "vectors.h"

namespace {

template <int count>
struct Several {
#ifdef __GNUC__
  typedef float Type __attribute__((vector_size(4 * count), may_alias, aligned(4)));
#else
  typedef float Type;
#endif
};

#ifdef __AVX2__
constexpr int kWide = kLanes;
#elif defined(__GNUC__)
constexpr int kWide = 4;
#else
constexpr int kWide = 1;
#endif
constexpr int kFew = kWide < 4 ? kWide : 4;  // A layer's outputs are a multiple of 4.
constexpr int kTall = kWide == 16 ? 8 : 6;   // Rows whose sums the registers hold.
using Lanes = Several<kWide>::Type;

inline Index in_lines(Index floats) { return (floats + 15) / 16 * 16; }
inline Lanes& lanes_at(float* at) { return *reinterpret_cast<Lanes*>(at); }

struct Offsets {
  int* at;
  Index count;
};

template <int kAcross, class Finish>
void multiply_strip(const float* a, Offsets rows, Offsets terms, float* b, Index width, Index column, Finish finish) {
  for (Index first = 0; first < rows.count; first += kTall) {
    const float* from[kTall];
    for (int r = 0; r < kTall; ++r) from[r] = a + rows.at[least(first + r, rows.count - 1)];
    Lanes sums[kTall][kAcross] = {};
    float* line = b + column;
    for (Index k = 0; k < terms.count; ++k, line += width)
#pragma GCC unroll 8
      for (int r = 0; r < kTall; ++r)
#pragma GCC unroll 2
        for (int v = 0; v < kAcross; ++v) sums[r][v] += from[r][terms.at[k]] * lanes_at(line + v * kWide);
#pragma GCC unroll 8
    for (int r = 0; r < kTall; ++r)
#pragma GCC unroll 2
      for (int v = 0; v < kAcross; ++v)
        if (first + r < rows.count) finish(first + r, column + v * kWide, sums[r][v]);
  }
}

// Calls `finish(r, c, sums)` with the sums over k of a[rows[r] + terms[k]] * b[k][c...]. `b` has whole lines.
template <class Finish>
void multiply(const float* a, Offsets rows, Offsets terms, float* b, Index columns, Finish finish) {
  Index column = 0;
  for (const Index width = in_lines(columns); column < columns; column += 2 * kWide)
    if (column + kWide < columns)
      multiply_strip<2>(a, rows, terms, b, width, column, finish);
    else
      multiply_strip<1>(a, rows, terms, b, width, column, finish);
}

// Maps are (B, H, W, C), and weights (outputs, C, side, side). A patch's terms are in the order (y, x, C).
struct Convolution {
  Index height, width, inputs, rows, columns, outputs, side, stride, padding;
  Index pitch = (width + 2 * padding) * inputs, framed = in_lines((height + 2 * padding) * pitch + 16);
  Index pixels = rows * columns, run = side * inputs, terms = side * run, wide = in_lines(outputs);

  static Convolution of(const Floats& maps, const Floats& weight, const Floats& out, Index stride, Index padding) {
    const Index *in = maps.shape, *made = out.shape;
    return {in[1], in[2], in[3], made[1], made[2], made[3], weight.shape[2], stride, padding};
  }

  float* row_in(float* frame, Index y) const { return frame + (y + padding) * pitch + padding * inputs; }

  void put_in(float* frame, const float* maps, Index index) const {
    if (padding) memset(frame, 0, framed * sizeof(float));
    for (Index y = 0; y < height; ++y)
      memcpy(row_in(frame, y), maps + (index * height + y) * width * inputs, width * inputs * sizeof(float));
  }

  // Calls `visit(y, n, i)` for the nth term of a patch's row y, which is the ith weight of an output.
  template <class Visit>
  void each_term(Visit visit) const {
    for (Index y = 0; y < side; ++y)
      for (Index x = 0; x < side; ++x)
        for (Index c = 0; c < inputs; ++c) visit(y, x * inputs + c, (c * side + y) * side + x);
  }
};

// Lists `down * y + across * x`, with x the quicker.
inline Offsets lattice_of(float*& spare, Index rows, Index down, Index columns, Index across) {
  const Offsets offsets{reinterpret_cast<int*>(spare), rows * columns};
  for (Index y = 0; y < rows; ++y)
    for (Index x = 0; x < columns; ++x) offsets.at[y * columns + x] = int(down * y + across * x);
  spare += offsets.count;
  return offsets;
}

inline void convolve_forward(Index threads, Floats maps, Floats weight, Floats bias, Index stride, Index padding,
                             float slope, Floats out) {
  const auto c = Convolution::of(maps, weight, out, stride, padding);
  const Index size = (c.terms + 1) * c.wide + c.framed + c.pixels + c.terms;
  parallel_for(maps.shape[0], threads, size, [&](Index index, Scratch& scratch) {
    float *const matrix = scratch.floats, *const offset = matrix + c.terms * c.wide, *const frame = offset + c.wide;
    if (scratch.holds < 0) {
      memset(matrix, 0, (frame - matrix) * sizeof(float));
      memcpy(offset, bias.data, c.outputs * sizeof(float));
      c.each_term([&](Index y, Index n, Index i) {
        for (Index o = 0; o < c.outputs; ++o) matrix[(y * c.run + n) * c.wide + o] = weight.data[o * c.terms + i];
      });
      scratch.holds = 0;
    }
    float *spare = frame + c.framed, *const made = out.data + index * c.pixels * c.outputs;
    const Offsets patches = lattice_of(spare, c.rows, stride * c.pitch, c.columns, stride * c.inputs);
    c.put_in(frame, maps.data, index);
    const auto finish = [=, outputs = c.outputs](Index pixel, Index o, Lanes sums) {
      sums += lanes_at(offset + o);
      sums = sums < 0 ? sums * slope : sums;
      float* const to = made + pixel * outputs + o;
      if (o + kWide <= outputs)
        lanes_at(to) = sums;
      else
        for (int n = 0; n < kWide; n += kFew)
          if (o + n < outputs) memcpy(to + n, reinterpret_cast<float*>(&sums) + n, kFew * sizeof(float));
    };
    multiply(frame, patches, lattice_of(spare, c.side, c.pitch, c.run, 1), matrix, c.outputs, finish);
  });
}

// Takes the gradients of `count` channels back through the ReLU, sums them for the bias, and returns the count.
template <int count>
int through_activation(const Convolution c, float slope, const float* out, const float* grad_out, float* grad,
                       float* grad_bias) {
  using Some = typename Several<count>::Type;
  Some sums{};
  for (Index pixel = 0; pixel < c.pixels; ++pixel, out += c.outputs, grad_out += c.outputs, grad += c.wide) {
    const Some given = *reinterpret_cast<const Some*>(grad_out);
    sums += *reinterpret_cast<Some*>(grad) = *reinterpret_cast<const Some*>(out) > 0 ? given : given * slope;
  }
  *reinterpret_cast<Some*>(grad_bias) = sums;
  return count;
}

// `shares` is room for each map's share of the parameters' gradients, (B, terms + 1, outputs in whole lines).
inline void convolve_backward(Index threads, Floats maps, Floats weight, Index stride, Index padding, float slope,
                              Floats out, Floats grad_out, Floats shares, Floats grad_maps, Floats grad_weight,
                              Floats grad_bias) {
  const auto c = Convolution::of(maps, weight, grad_out, stride, padding);
  const Index line = in_lines(c.run), turned = c.side * c.outputs * line, share_size = (c.terms + 1) * c.wide;
  const Index size = turned + c.pixels * c.wide + c.framed + 3 * c.pixels + c.terms + c.outputs;
  parallel_for(maps.shape[0], threads, size, [&](Index index, Scratch& scratch) {
    float *const matrices = scratch.floats, *const grad = matrices + turned, *const frame = grad + c.pixels * c.wide;
    if (scratch.holds < 0) {
      memset(matrices, 0, (frame - matrices) * sizeof(float));
      c.each_term([&](Index y, Index n, Index i) {
        for (Index o = 0; o < c.outputs; ++o) matrices[(y * c.outputs + o) * line + n] = weight.data[o * c.terms + i];
      });
      scratch.holds = 0;
    }
    float *spare = frame + c.framed, *const share = shares.data + index * share_size;
    const Index first = index * c.pixels * c.outputs;
    memset(share, 0, share_size * sizeof(float));
    for (Index o = 0; o < c.outputs;) {
      const auto some = o + kWide <= c.outputs ? through_activation<kWide> : through_activation<kFew>;
      o += some(c, slope, out.data + first + o, grad_out.data + first + o, grad + o, share + c.terms * c.wide + o);
    }
    c.put_in(frame, maps.data, index);
    const Offsets patches = lattice_of(spare, c.rows, stride * c.pitch, c.columns, stride * c.inputs);
    multiply(frame, lattice_of(spare, c.side, c.pitch, c.run, 1), patches, grad, c.outputs,
             [=, wide = c.wide](Index term, Index o, Lanes sums) { lanes_at(share + term * wide + o) = sums; });
    if (!grad_maps.data) return;

    // Down the columns, as adding to a patch that overlaps the last one would wait for its store.
    const Offsets from = lattice_of(spare, c.columns, c.wide, c.rows, c.columns * c.wide);
    const Offsets to = lattice_of(spare, c.columns, stride * c.inputs, c.rows, stride * c.pitch);
    const Offsets outputs = lattice_of(spare, 1, 0, c.outputs, 1);
    memset(frame, 0, c.framed * sizeof(float));
    for (Index y = 0; y < c.side; ++y)
      multiply(grad, from, outputs, matrices + y * c.outputs * line, c.run,
               [to, row = frame + y * c.pitch](Index i, Index n, Lanes sums) { lanes_at(row + to.at[i] + n) += sums; });
    const Index row_size = c.width * c.inputs;
    for (Index y = 0; y < c.height; ++y)
      memcpy(grad_maps.data + (index * c.height + y) * row_size, c.row_in(frame, y), row_size * sizeof(float));
  });
  float* const total = shares.data;  // Summed in order, so that the number of threads changes nothing.
  for (Index index = 1; index < maps.shape[0]; ++index)
    for (Index n = 0; n < share_size; n += kWide) lanes_at(total + n) += lanes_at(total + index * share_size + n);
  memcpy(grad_bias.data, total + c.terms * c.wide, c.outputs * sizeof(float));
  c.each_term([&](Index y, Index n, Index i) {
    for (Index o = 0; o < c.outputs; ++o) grad_weight.data[o * c.terms + i] = total[(y * c.run + n) * c.wide + o];
  });
}

}  // namespace
