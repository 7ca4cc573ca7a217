// Trilinear and tetrahedral lookup in a 3D LUT, and its gradients.
#pragma once

#include <cstring>

#include "parallel.h"
#include "vectors.h"

namespace {

// A LUT as (D, D, D, 4): RGB and a spare per node, so that one 256-bit load brings two neighbours.
// A wide one is (D, D, D, 16): each node's cache line also holds its red, green and red-green neighbours,
// so a pixel reads two aligned lines. That is faster once enough pixels repay the longer packing.
struct Lattice {
  float* nodes;
  int size;
  bool wide = false;
};

inline void pack_lut(const float* __restrict lut, Lattice lattice) {
  const int count = lattice.size * lattice.size * lattice.size;
  float* __restrict nodes = lattice.nodes;
  for (Index n = 0; n < count; ++n)
    for (int c = 0; c < 4; ++c) nodes[4 * n + c] = c < 3 ? lut[c * count + n] : 0.f;
}

inline void widen_lut(Lattice narrow, Lattice wide) {
  const Index size = narrow.size;
  for (Index n = 0; n < size * size * size - size - 1; ++n) {
    std::memcpy(wide.nodes + 16 * n, narrow.nodes + 4 * n, 32);
    std::memcpy(wide.nodes + 16 * n + 8, narrow.nodes + 4 * (n + size), 32);
  }
}

inline void unpack_lut(Lattice lattice, float* lut) {
  const int count = lattice.size * lattice.size * lattice.size;
#pragma omp simd
  for (Index n = 0; n < count; ++n)
    for (int c = 0; c < 3; ++c) lut[c * count + n] = lattice.nodes[4 * n + c];
}

// LUTs as (L, 3, D, D, D), where L is 1 or the batch size. Ones that are left out have no nodes.
struct Luts {
  const float* values;
  Index count;
  int size;
  Index nodes, pixels_each;

  Luts(const Floats& luts, const Image& image)
      : values(luts.data),
        count(luts.data ? luts.shape[0] : 1),
        size(luts.data ? int(luts.shape[2]) : 0),
        nodes(Index(size) * size * size),
        pixels_each(all_pixels(image).end / count) {}

  Span pixels(Index lut) const { return {lut * pixels_each, (lut + 1) * pixels_each}; }

  bool repay_widening(Index threads) const { return pixels_each > 16 * nodes * threads; }
  Index floats(bool widen) const { return (widen ? 20 : 4) * nodes; }

  // Each thread vectors its own lattice, which leaves it in that core's cache.
  Lattice pack(Index lut, bool widen, Scratch& scratch) const {
    const Lattice narrow{scratch.floats + (widen ? 16 * nodes : 0), size}, wide{scratch.floats, size, true};
    if (scratch.holds != lut) {
      pack_lut(values + 3 * nodes * lut, narrow);
      if (widen) widen_lut(narrow, wide);
    }
    scratch.holds = lut;
    return widen ? wide : narrow;
  }
};

// Each pixel's cell: the offset of its lowest node, and how far along each axis the pixel lies.
struct Cells {
  alignas(64) unsigned offset[kBlock];
  alignas(64) float along[3][kBlock];
};

inline void locate(const Block& __restrict pixels, Lattice lattice, Cells& __restrict cells) {
  const int size = lattice.size, shift = lattice.wide ? 4 : 2;
  const float last_node = size - 1;
#ifdef __AVX2__
  for (int v = 0; v < kBlock / kLanes; ++v) {
    Indices node{};
    for (int c = 2; c >= 0; --c) {
      const Vector position = smaller(larger(vectors(pixels.channel[c])[v], 0), 1) * last_node;
      const Indices cell = __builtin_convertvector(smaller(position, last_node - 1), Indices);
      vectors(cells.along[c])[v] = position - __builtin_convertvector(cell, Vector);
      node = node * size + cell;
    }
    reinterpret_cast<Indices*>(cells.offset)[v] = node << shift;
  }
#else
  for (int i = 0; i < kBlock; ++i) {
    int node = 0;
    for (int c = 2; c >= 0; --c) {
      const float position = saturate(pixels.channel[c][i]) * last_node;
      const int cell = int(least(position, last_node - 1));
      cells.along[c][i] = position - cell;
      node = node * size + cell;
    }
    cells.offset[i] = node << shift;
  }
#endif
}

// A cell is four edges along red, each two nodes (eight floats) that lie together in memory.
struct Edges {
  float *near, *green, *blue, *far;

  explicit Edges(Lattice lattice)
      : near(lattice.nodes),
        green(near + (lattice.wide ? 8 : 4 * lattice.size)),
        blue(near + (lattice.wide ? 16 : 4) * lattice.size * lattice.size),
        far(blue + (green - near)) {}
};

#if defined(__AVX512F__)

inline __m512 mix(__m512 from, __m512 to, __m512 t) { return _mm512_fmadd_ps(t, _mm512_sub_ps(to, from), from); }

// `c0` has the colours of pixels i, i + 4 and so on, `c1` those of the pixels after them, and so forth.
inline void store_planar(__m512 c0, __m512 c1, __m512 c2, __m512 c3, Block& out, int i) {
  const __m512 rg01 = _mm512_unpacklo_ps(c0, c1), rg23 = _mm512_unpacklo_ps(c2, c3);
  const __m512 bx01 = _mm512_unpackhi_ps(c0, c1), bx23 = _mm512_unpackhi_ps(c2, c3);
  _mm512_store_ps(out.channel[0] + i, _mm512_shuffle_ps(rg01, rg23, 0x44));
  _mm512_store_ps(out.channel[1] + i, _mm512_shuffle_ps(rg01, rg23, 0xEE));
  _mm512_store_ps(out.channel[2] + i, _mm512_shuffle_ps(bx01, bx23, 0x44));
}

// Sixteen pixels a turn. `face(first, second)` loads two edges into one vector.
template <class Face>
void interpolate(const Cells& cells, const Edges& edges, Block& out, Face face) {
  for (int i = 0; i < kBlock; i += 16) {
    const __m512 r = _mm512_load_ps(cells.along[0] + i), g = _mm512_load_ps(cells.along[1] + i);
    const auto face_through = [&](int p) {
      const Index offset = cells.offset[i + p];
      return mix(face(edges.near + offset, edges.green + offset), face(edges.blue + offset, edges.far + offset),
                 _mm512_set1_ps(cells.along[2][i + p]));
    };
    // The red edges through pixels p and p + 4.
    const auto edges_through = [&](int p) {
      const int q = p + 4;
      const __m512 first = face_through(p), second = face_through(q);
      const __m512i lanes = _mm512_setr_epi32(p, p, p, p, p, p, p, p, q, q, q, q, q, q, q, q);
      return mix(_mm512_shuffle_f32x4(first, second, 0x44), _mm512_shuffle_f32x4(first, second, 0xEE),
                 _mm512_permutexvar_ps(lanes, g));
    };
    // The colours of pixels p, p + 4, p + 8 and p + 12.
    const auto colours = [&](int p, __m512 tr) {
      const __m512 low = edges_through(p), high = edges_through(p + 8);
      return mix(_mm512_shuffle_f32x4(low, high, 0x88), _mm512_shuffle_f32x4(low, high, 0xDD), tr);
    };
    const __m512 c0 = colours(0, _mm512_permute_ps(r, 0x00)), c1 = colours(1, _mm512_permute_ps(r, 0x55)),
                 c2 = colours(2, _mm512_permute_ps(r, 0xAA)), c3 = colours(3, _mm512_permute_ps(r, 0xFF));
    store_planar(c0, c1, c2, c3, out, i);
  }
}

inline void interpolate(const Cells& cells, const Edges& edges, Block& out) {
  if (edges.green == edges.near + 8)
    return interpolate(cells, edges, out, [](const float* first, const float*) { return _mm512_loadu_ps(first); });
  interpolate(cells, edges, out, [](const float* first, const float* second) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps(first)), _mm256_loadu_ps(second), 1);
  });
}

#elif defined(__AVX2__)

inline __m256 mix(__m256 from, __m256 to, __m256 t) { return _mm256_fmadd_ps(t, _mm256_sub_ps(to, from), from); }

inline void store_planar(__m256 c0, __m256 c1, __m256 c2, __m256 c3, Block& out, int i) {
  const __m256 rg01 = _mm256_unpacklo_ps(c0, c1), rg23 = _mm256_unpacklo_ps(c2, c3);
  const __m256 bx01 = _mm256_unpackhi_ps(c0, c1), bx23 = _mm256_unpackhi_ps(c2, c3);
  _mm256_store_ps(out.channel[0] + i, _mm256_shuffle_ps(rg01, rg23, 0x44));
  _mm256_store_ps(out.channel[1] + i, _mm256_shuffle_ps(rg01, rg23, 0xEE));
  _mm256_store_ps(out.channel[2] + i, _mm256_shuffle_ps(bx01, bx23, 0x44));
}

// Eight pixels a turn, one to a vector.
inline void interpolate(const Cells& cells, const Edges& edges, Block& out) {
  for (int i = 0; i < kBlock; i += 8) {
    const __m256 r = _mm256_load_ps(cells.along[0] + i);
    const auto edge_through = [&](int p) {
      const Index offset = cells.offset[i + p];
      const auto at = [&](const float* edge) { return _mm256_loadu_ps(edge + offset); };
      const __m256 tg = _mm256_set1_ps(cells.along[1][i + p]), tb = _mm256_set1_ps(cells.along[2][i + p]);
      return mix(mix(at(edges.near), at(edges.green), tg), mix(at(edges.blue), at(edges.far), tg), tb);
    };
    // The colours of pixels p and p + 4.
    const auto colours = [&](int p, __m256 tr) {
      const __m256 low = edge_through(p), high = edge_through(p + 4);
      return mix(_mm256_permute2f128_ps(low, high, 0x20), _mm256_permute2f128_ps(low, high, 0x31), tr);
    };
    const __m256 c0 = colours(0, _mm256_permute_ps(r, 0x00)), c1 = colours(1, _mm256_permute_ps(r, 0x55)),
                 c2 = colours(2, _mm256_permute_ps(r, 0xAA)), c3 = colours(3, _mm256_permute_ps(r, 0xFF));
    store_planar(c0, c1, c2, c3, out, i);
  }
}

#else

// One node to a four-lane vector, which is what SSE and NEON have.
inline void interpolate(const Cells& cells, const Edges& edges, Block& out) {
  alignas(64) float colours[kBlock][4];
  for (int i = 0; i < kBlock; ++i) {
    const Index offset = cells.offset[i];
    const float r = cells.along[0][i], g = cells.along[1][i], b = cells.along[2][i];
#pragma omp simd
    for (int c = 0; c < 4; ++c) {
      const auto at = [&](const float* edge) { return mix(edge[offset + c], edge[offset + 4 + c], r); };
      colours[i][c] = mix(mix(at(edges.near), at(edges.green), g), mix(at(edges.blue), at(edges.far), g), b);
    }
  }
  for (int i = 0; i < kBlock; ++i)
    for (int c = 0; c < 3; ++c) out.channel[c][i] = colours[i][c];
}

#endif

inline void look_up(Lattice lattice, Block& pixels) {
  Cells cells;
  locate(pixels, lattice, cells);
  interpolate(cells, Edges(lattice), pixels);
}

// Each pixel's walk from the lowest node of its cell to the highest, along the axes in the order of how far it lies.
// The four nodes on the way are its tetrahedron. In a tie, red goes before green before blue. The lattice is narrow.
struct Walks {
  alignas(64) unsigned offset[4][kBlock];
  alignas(64) float weight[4][kBlock];

  Walks(const Cells& __restrict cells, Lattice lattice) {
    const unsigned red = 4, green = red * lattice.size, blue = green * lattice.size;
#pragma omp simd
    for (int i = 0; i < kBlock; ++i) {
      const float r = cells.along[0][i], g = cells.along[1][i], b = cells.along[2][i];
      const float high = r >= g ? r : g, low = r >= g ? g : r;
      const unsigned ahead = r >= g ? red : green, behind = r >= g ? green : red;
      const float most = high >= b ? high : b, rest = least(high, b), middle = rest > low ? rest : low;
      offset[0][i] = cells.offset[i];
      offset[1][i] = cells.offset[i] + (high >= b ? ahead : blue);
      offset[2][i] = cells.offset[i] + ahead + (low >= b ? behind : blue);
      offset[3][i] = cells.offset[i] + red + green + blue;
      weight[0][i] = 1 - most, weight[1][i] = most - middle;
      weight[2][i] = middle - least(low, b), weight[3][i] = least(low, b);
    }
  }
};

#ifdef __AVX2__

// The nodes at every fourth of these offsets, one to each quarter or half of a vector.
inline Vector nodes_at(const float* nodes, const unsigned* offsets) {
  const auto two = [&](int p) { return _mm256_loadu2_m128(nodes + offsets[p + 4], nodes + offsets[p]); };
#ifdef __AVX512F__
  return _mm512_insertf32x8(_mm512_castps256_ps512(two(0)), two(8), 1);
#else
  return two(0);
#endif
}

// In every four lanes, the `p`th of them.
template <int p>
Vector spread(Vector a) {
#ifdef __AVX512F__
  return _mm512_permute_ps(a, p * 0x55);
#else
  return _mm256_permute_ps(a, p * 0x55);
#endif
}

template <int p>
Vector colours_at(const Walks& walks, const float* nodes, int i) {
  const auto term = [&](int k) {
    return spread<p>(*vectors(walks.weight[k] + i)) * nodes_at(nodes, walks.offset[k] + i + p);
  };
  return term(0) + term(1) + term(2) + term(3);
}

inline void interpolate(const Walks& walks, const float* nodes, Block& out) {
  for (int i = 0; i < kBlock; i += kLanes)
    store_planar(colours_at<0>(walks, nodes, i), colours_at<1>(walks, nodes, i), colours_at<2>(walks, nodes, i),
                 colours_at<3>(walks, nodes, i), out, i);
}

#else

inline void interpolate(const Walks& walks, const float* nodes, Block& out) {
  alignas(64) float colours[kBlock][4];
  for (int i = 0; i < kBlock; ++i) {
    const auto term = [&](int k, int c) { return walks.weight[k][i] * (nodes + walks.offset[k][i])[c]; };
#pragma omp simd
    for (int c = 0; c < 4; ++c) colours[i][c] = term(0, c) + term(1, c) + term(2, c) + term(3, c);
  }
  for (int i = 0; i < kBlock; ++i)
    for (int c = 0; c < 3; ++c) out.channel[c][i] = colours[i][c];
}

#endif

inline void look_up_tetrahedra(Lattice lattice, const Block& pixels, Block& out) {
  Cells cells;
  locate(pixels, lattice, cells);
  interpolate(Walks(cells, lattice), lattice.nodes, out);
}

// Writes `edit(run, block)` of every run. Inlining it all is a third faster: an argument that passes through memory
// can wait for the stores before it, which here bypass the cache.
template <class Edit>
[[gnu::flatten]] void edit_runs(const Image& image, Span span, bool clamp, const Image& out, Edit edit) {
  Block pixels{};
  for_each_run(image, span, [&](const Run& run) {
    load(image, run, pixels);
    edit(run, pixels);
    if (clamp && out.sample == Sample::float32) saturate(pixels);  // Encoding an integer clamps it.
    store(pixels, run, out);
  });
}

template <class Edit>
void edit_blocks(const Image& image, Span span, bool clamp, const Image& out, Edit edit) {
  edit_runs(image, span, clamp, out, [edit](const Run&, Block& pixels) { edit(pixels); });
}

constexpr Index kTaskPixels = 1 << 15;

inline void lut_forward(Index threads, Image image, Floats tables, Index clamp, Index tetrahedral, Image out) {
  join_rows(image, out);
  const Luts luts(tables, image);
  const Index parts = 1 + least(luts.pixels_each / luts.nodes, luts.pixels_each / kTaskPixels);
  const bool widen = !tetrahedral && luts.repay_widening(threads);
  parallel_for(luts.count * parts, threads, luts.floats(widen), [&](Index task, Scratch& scratch) {
    const Lattice lattice = luts.pack(task / parts, widen, scratch);
    const Span span = piece(luts.pixels(task / parts), task % parts, parts);
    if (tetrahedral)
      edit_blocks(image, span, clamp, out, [&](Block& pixels) { look_up_tetrahedra(lattice, pixels, pixels); });
    else
      edit_blocks(image, span, clamp, out, [&](Block& pixels) { look_up(lattice, pixels); });
  });
}

// Shares each pixel's gradient among the eight nodes of its cell.
inline void scatter(const Cells& cells, const Block& grad, int count, Lattice lattice) {
  const Edges edges(lattice);
  alignas(64) float shares[kBlock][8], weights[4][kBlock];
#pragma omp simd
  for (int i = 0; i < kBlock; ++i) {
    const float r = cells.along[0][i], g = cells.along[1][i], b = cells.along[2][i];
    for (int c = 0; c < 4; ++c) {
      const float value = c < 3 ? grad.channel[c][i] : 0.f;
      shares[i][c] = value * (1 - r);
      shares[i][4 + c] = value * r;
      weights[c][i] = (c % 2 ? g : 1 - g) * (c / 2 ? b : 1 - b);
    }
  }
  float* const starts[] = {edges.near, edges.green, edges.blue, edges.far};
  for (int i = 0; i < count; ++i)
    for (int e = 0; e < 4; ++e) {
      float* const edge = starts[e] + cells.offset[i];
#pragma omp simd simdlen(8)
      for (int k = 0; k < 8; ++k) edge[k] += weights[e][i] * shares[i][k];
    }
}

// The lookup is linear along each axis of a cell, so its slope is the difference between opposite faces.
inline void differentiate(const Block& pixels, const Cells& cells, Lattice lattice, const Block& grad, Block& out) {
  for (int axis = 0; axis < 3; ++axis) {
    Block faces[2];
    Cells moved = cells;
    for (int side = 0; side < 2; ++side) {
      for (float& along : moved.along[axis]) along = side;
      interpolate(moved, Edges(lattice), faces[side]);
    }
    for (int i = 0; i < kBlock; ++i) {
      float slope = 0;
      for (int c = 0; c < 3; ++c) slope += grad.channel[c][i] * (faces[1].channel[c][i] - faces[0].channel[c][i]);
      const float value = pixels.channel[axis][i];
      out.channel[axis][i] = value > 0 && value < 1 ? slope * (lattice.size - 1) : 0.f;
    }
  }
}

inline void scatter(const Walks& walks, const Block& grad, int count, Lattice lattice) {
  for (int i = 0; i < count; ++i) {
    const float share[4] = {grad.channel[0][i], grad.channel[1][i], grad.channel[2][i], 0};
    for (int k = 0; k < 4; ++k) {
      float* const node = lattice.nodes + walks.offset[k][i];
#pragma omp simd
      for (int c = 0; c < 4; ++c) node[c] += walks.weight[k][i] * share[c];
    }
  }
}

// The slope along an axis is the rise of the walk's step along it.
inline void differentiate(const Block& pixels, const Walks& walks, Lattice lattice, const Block& grad, Block& out) {
  for (int i = 0; i < kBlock; ++i)
    for (int k = 0; k < 3; ++k) {
      const float *from = lattice.nodes + walks.offset[k][i], *to = lattice.nodes + walks.offset[k + 1][i];
      const int axis = (to - from > 4) + (to - from > 4 * lattice.size);
      float slope = 0;
      for (int c = 0; c < 3; ++c) slope += grad.channel[c][i] * (to[c] - from[c]);
      const float value = pixels.channel[axis][i];
      out.channel[axis][i] = value > 0 && value < 1 ? slope * (lattice.size - 1) : 0.f;
    }
}

// `sums` is (L, parts, 3, D, D, D): each part of the pixels sums into a LUT of its own.
inline void lut_backward(Index threads, Image image, Floats tables, Index tetrahedral, Image grad_out, Image grad_image,
                         Floats sums, Index parts) {
  join_rows(image, grad_out, grad_image);
  const Luts luts(tables, image);
  parallel_for(luts.count * parts, threads, 8 * luts.nodes, [&](Index task, Scratch& scratch) {
    const Lattice lattice = grad_image.data ? luts.pack(task / parts, false, scratch) : Lattice{nullptr, luts.size};
    const Lattice grad_lattice{scratch.floats + 4 * luts.nodes, luts.size};
    if (sums.data) std::memset(grad_lattice.nodes, 0, 4 * luts.nodes * sizeof(float));
    Block pixels{}, grad{}, result;
    Cells cells;
    for_each_run(image, piece(luts.pixels(task / parts), task % parts, parts), [&](const Run& run) {
      load(image, run, pixels);
      load(grad_out, run, grad);
      locate(pixels, lattice, cells);
      const auto through = [&](const auto& located) {
        if (sums.data) scatter(located, grad, run.count, grad_lattice);
        if (grad_image.data) differentiate(pixels, located, lattice, grad, result);
      };
      tetrahedral ? through(Walks(cells, lattice)) : through(cells);
      if (grad_image.data) store(result, run, grad_image);
    });
    if (sums.data) unpack_lut(grad_lattice, sums.data + 3 * luts.nodes * task);
  });
}

}  // namespace
