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
      .def("lut_backward", lut_backward, release_gil);
  module.def("variants", variants);
  module.def("advise_huge_pages", advise_huge_pages);
}
