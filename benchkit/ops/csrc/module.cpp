// The Python module: takes tensors by DLPack and runs a variant's kernels on them in parallel.
// Shapes are checked by the callers in benchkit/ops.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <optional>

#include "kernels.h"
#include "parallel.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace nb = nanobind;

namespace {

using Pixels = nb::ndarray<nb::shape<-1, 3, -1, -1>, nb::device::cpu>;
using Floats = nb::ndarray<float, nb::c_contig, nb::device::cpu>;

Image view(const std::optional<Pixels>& array) {
  if (!array) return {};
  const Pixels& a = *array;
  const Sample sample = a.dtype() == nb::dtype<float>()           ? Sample::float32
                        : a.dtype() == nb::dtype<std::uint8_t>()  ? Sample::uint8
                        : a.dtype() == nb::dtype<std::uint16_t>() ? Sample::uint16
                                                                  : throw nb::type_error("unsupported dtype");
  return {a.data(),    sample,      Index(a.shape(0)), Index(a.shape(2)), Index(a.shape(3)),
          a.stride(0), a.stride(1), a.stride(2),       a.stride(3)};
}

// Where rows follow each other in memory, one long row has no ragged ends to slow it.
void join_rows(std::initializer_list<Image*> images) {
  for (const Image* image : images)
    if (image->row_stride != image->width * image->column_stride) return;
  for (Image* image : images) {
    image->width *= image->height;
    image->height = 1;
  }
}

// Luts are (L, 3, D, D, D), where L is 1 or the batch size.
struct Luts {
  const float* values;
  Index count;
  int size;
  Index nodes, pixels_each;

  Luts(const Floats& luts, const Image& image)
      : values(luts.data()),
        count(luts.shape(0)),
        size(int(luts.shape(2))),
        nodes(Index(size) * size * size),
        pixels_each(image.batch * image.height * image.width / count) {}

  Span pixels(Index lut) const { return {lut * pixels_each, (lut + 1) * pixels_each}; }

  // Each thread packs its own lattice, which leaves it in that core's cache.
  Lattice pack(const Kernels& kernels, Index lut, bool widen, Scratch& scratch) const {
    const Lattice narrow{scratch.floats + (widen ? 16 * nodes : 0), size}, wide{scratch.floats, size, true};
    if (scratch.holds != lut) {
      kernels.pack_lut(values + 3 * nodes * lut, narrow);
      if (widen) kernels.widen_lut(narrow, wide);
    }
    scratch.holds = lut;
    return widen ? wide : narrow;
  }
};

void lut_forward(const Kernels& kernels, Pixels image_array, Floats lut_array, bool clamp, Pixels out_array,
                 int threads) {
  Image image = view(image_array), out = view(out_array);
  join_rows({&image, &out});
  const Luts luts(lut_array, image);
  const Index parts = 1 + luts.pixels_each / std::max<Index>(luts.nodes, 1 << 15);
  const bool widen = luts.pixels_each > 16 * luts.nodes * threads;
  parallel_for(luts.count * parts, threads, (widen ? 20 : 4) * luts.nodes, [&](Index task, Scratch& scratch) {
    const Index lut = task / parts;
    kernels.lut_forward(image, luts.pack(kernels, lut, widen, scratch), clamp, out,
                        piece(luts.pixels(lut), task % parts, parts));
  });
}

// grad_luts is (L, parts, 3, D, D, D): each part of the pixels sums into a LUT of its own.
void lut_backward(const Kernels& kernels, Pixels image_array, Floats lut_array, Pixels grad_out_array,
                  std::optional<Pixels> grad_image_array, std::optional<Floats> grad_luts, Index parts, int threads) {
  Image image = view(image_array), grad_out = view(grad_out_array), grad_image = view(grad_image_array);
  join_rows({&image, &grad_out, &grad_image});
  const Luts luts(lut_array, image);
  parallel_for(luts.count * parts, threads, 8 * luts.nodes, [&](Index task, Scratch& scratch) {
    const Index lut = task / parts;
    const Lattice lattice = grad_image.data ? luts.pack(kernels, lut, false, scratch) : Lattice{nullptr, luts.size};
    const Lattice sums{grad_luts ? scratch.floats + 4 * luts.nodes : nullptr, luts.size};
    if (grad_luts) std::fill_n(sums.nodes, 4 * luts.nodes, 0.f);
    kernels.lut_backward(image, lattice, grad_out, grad_image, sums, piece(luts.pixels(lut), task % parts, parts));
    if (grad_luts) kernels.unpack_lut(sums, grad_luts->data() + 3 * luts.nodes * task);
  });
}

Curves view_curves(const Floats& curves) { return {curves.data(), int(curves.shape(curves.ndim() - 1) - 16) / 6}; }

Span all_pixels(const Image& image) { return {0, image.batch * image.height * image.width}; }

void guide_forward(const Kernels& kernels, Pixels image_array, Floats curves, Floats out, int threads) {
  Image image = view(image_array);
  join_rows({&image});
  const Index parts = 1 + all_pixels(image).end / (1 << 14);
  parallel_for(parts, threads, 0, [&](Index part, Scratch&) {
    kernels.guide_forward(image, view_curves(curves), out.data(), piece(all_pixels(image), part, parts));
  });
}

// grad_curves is (parts, P): each part of the pixels sums into a row of its own.
void guide_backward(const Kernels& kernels, Pixels image_array, Floats curves, Floats grad_out,
                    std::optional<Pixels> grad_image_array, Floats grad_curves, int threads) {
  Image image = view(image_array), grad_image = view(grad_image_array);
  join_rows({&image, &grad_image});
  const Index parts = grad_curves.shape(0), size = grad_curves.shape(1);
  parallel_for(parts, threads, size * kBlock, [&](Index part, Scratch& scratch) {
    kernels.guide_backward(image, view_curves(curves), grad_out.data(), grad_image, grad_curves.data() + part * size,
                           scratch.floats, piece(all_pixels(image), part, parts));
  });
}

// Grids, with the padded copy of `columns` that they point into.
struct PlacedGrids {
  std::vector<float> columns;
  Grids grids;

  PlacedGrids(const Floats& values, const Floats& rows, const Floats& given)
      : columns(given.data(), given.data() + given.size()) {
    columns.insert(columns.end(), kBlock, given.data()[given.size() - 1]);
    const auto size = [&](int axis) { return int(values.shape(axis)); };
    const auto falls = [](float left, float right) { return !(left <= right); };
    const bool dense = given.size() >= 4 * values.shape(3) &&
                       std::adjacent_find(columns.begin(), columns.end(), falls) == columns.end();
    grids = {values.data(), size(1),        size(2), size(3), size(4), Index(size(3)) * size(4) * 12,
             rows.data(),   columns.data(), dense};
  }
};

void slice_forward(const Kernels& kernels, Pixels image_array, Floats grid_array, Floats rows, Floats columns,
                   std::optional<Floats> curves, std::optional<Floats> guides, bool clamp, Pixels out_array,
                   int threads) {
  const Image image = view(image_array), out = view(out_array);
  const PlacedGrids placed(grid_array, rows, columns);
  const Index end = all_pixels(image).end, step = (1 + (1 << 14) / image.width) * image.width;
  parallel_for((end + step - 1) / step, threads, placed.grids.stages * placed.grids.row_size,
               [&](Index task, Scratch& scratch) {
                 kernels.slice_forward(image, placed.grids, curves ? view_curves(*curves) : Curves{},
                                       guides ? guides->data() : nullptr, clamp, out, scratch.floats,
                                       {task * step, std::min(end, (task + 1) * step)});
               });
}

// Neighbouring bands add into the same row of the grid, so the even ones go first and the odd ones after.
void slice_backward(const Kernels& kernels, Pixels image_array, Floats grid_array, Floats rows, Floats columns,
                    Floats guides, Pixels grad_out_array, std::optional<Pixels> grad_image_array, Floats grad_grids,
                    Floats grad_guides, int threads) {
  const Image image = view(image_array), grad_out = view(grad_out_array), grad_image = view(grad_image_array);
  const PlacedGrids placed(grid_array, rows, columns);
  const Index bands = (placed.grids.height + 1) / 2;
  for (const int parity : {0, 1})
    parallel_for(image.batch * bands, threads, 2 * placed.grids.row_size, [&](Index task, Scratch& scratch) {
      kernels.slice_backward(image, placed.grids, guides.data(), grad_out, grad_image, grad_grids.data(),
                             grad_guides.data(), scratch.floats, task / bands, int(task % bands) * 2 + parity);
    });
}

void resample(const Kernels& kernels, Pixels image_array, Floats rows, Floats columns, Pixels out_array, int threads) {
  const Image image = view(image_array), out = view(out_array);
  const Index parts = 1 + all_pixels(out).end / (1 << 14);
  parallel_for(parts, threads, 0, [&](Index part, Scratch&) {
    kernels.resample(image, rows.data(), columns.data(), out, piece(all_pixels(out), part, parts));
  });
}

// Touching a fresh output 4 KB at a time costs several times more than computing it.
void advise_huge_pages([[maybe_unused]] std::uintptr_t address, [[maybe_unused]] std::uintptr_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::uintptr_t page = 2 << 20;
  const std::uintptr_t begin = (address + page - 1) / page * page, end = (address + bytes) / page * page;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// The variants that this processor can run, fastest first.
nb::dict variants() {
  nb::dict found;
#ifdef X86_VARIANTS
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    found["avx512"] = Kernels(avx512_kernels);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found["avx2"] = Kernels(avx2_kernels);
#endif
  found["portable"] = Kernels(portable_kernels);
  return found;
}

}  // namespace

NB_MODULE(_cpu, module) {
  nb::set_leak_warnings(false);  // PyTorch keeps registered operators, and so the variants, past exit.
  const nb::call_guard<nb::gil_scoped_release> release_gil;
  nb::class_<Kernels>(module, "Kernels")
      .def("lut_forward", lut_forward, release_gil)
      .def("lut_backward", lut_backward, release_gil)
      .def("guide_forward", guide_forward, release_gil)
      .def("guide_backward", guide_backward, release_gil)
      .def("slice_forward", slice_forward, release_gil)
      .def("slice_backward", slice_backward, release_gil)
      .def("resample", resample, release_gil);
  module.def("variants", variants);
  module.def("advise_huge_pages", advise_huge_pages);
}
