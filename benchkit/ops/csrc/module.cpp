// The Python module: takes tensors by DLPack, and lends the kernels threads. It knows no operator.
// Types are checked here, and shapes by each operator's function in Python.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "kernels.h"

#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __linux__
#include <sys/mman.h>
#endif

void run_tasks(Index tasks, Index threads, Index scratch_size, Task run, const void* context) {
  threads = std::clamp<Index>(tasks, 1, threads);
  const Index stride = (scratch_size + 15) / 16 * 16;
  const std::unique_ptr<float[]> memory(new float[threads * stride + 16]);
  float* const aligned = memory.get() + (16 - reinterpret_cast<std::uintptr_t>(memory.get()) / 4 % 16);

  std::atomic<Index> next_thread{0}, next_task{0};
  const auto drain = [&] {
    Scratch scratch{aligned + stride * next_thread++, -1};
    for (Index task; (task = next_task++) < tasks;) run(context, task, scratch);
  };
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
  drain();
#else
  std::vector<std::thread> helpers;
  for (int i = 1; i < threads; ++i) helpers.emplace_back(drain);
  drain();
  for (auto& helper : helpers) helper.join();
#endif
}

namespace nb = nanobind;

namespace {

// The reads convert nothing, or a kernel would write its result into a copy.
bool read(nb::handle given, Image& image) {
  nb::ndarray<nb::shape<-1, 3, -1, -1>, nb::device::cpu> a;
  if (!nb::try_cast(given, a, false)) return false;
  const bool bytes = a.dtype() == nb::dtype<std::uint8_t>(), words = a.dtype() == nb::dtype<std::uint16_t>();
  const Sample sample = bytes ? Sample::uint8 : words ? Sample::uint16 : Sample::float32;
  image = {a.data(),    sample,      Index(a.shape(0)), Index(a.shape(2)), Index(a.shape(3)),
           a.stride(0), a.stride(1), a.stride(2),       a.stride(3)};
  return bytes || words || a.dtype() == nb::dtype<float>();
}

bool read(nb::handle given, Floats& floats) {
  nb::ndarray<float, nb::c_contig, nb::device::cpu> a;
  if (!nb::try_cast(given, a, false) || a.ndim() > kMaxAxes) return false;
  floats.data = a.data();
  std::copy_n(a.shape_ptr(), a.ndim(), floats.shape);
  return true;
}

bool read(nb::handle given, Ints& ints) {
  nb::ndarray<std::int32_t, nb::c_contig, nb::device::cpu> a;
  if (!nb::try_cast(given, a, false)) return false;
  ints.data = a.data();
  return true;
}

bool read(nb::handle given, Kind kind, Argument& argument) {
  if (kind == Kind::image) return argument.image = {}, given.is_none() || read(given, argument.image);
  if (kind == Kind::floats) return argument.floats = {}, given.is_none() || read(given, argument.floats);
  if (kind == Kind::ints) return read(given, argument.ints);
  return kind == Kind::index ? nb::try_cast(given, argument.index) : nb::try_cast(given, argument.real);
}

// `given` keeps the tensors alive.
void run(const Kernel& kernel, nb::args given) {
  Argument arguments[kMaxArguments];
  const std::size_t count = std::find(kernel.kinds, kernel.kinds + kMaxArguments, Kind::none) - kernel.kinds;
  if (given.size() != count) nb::raise_type_error("%s takes %zu arguments after its threads", kernel.name, count - 1);
  for (std::size_t n = 0; n < count; ++n)
    if (!read(given[n], kernel.kinds[n], arguments[n]))
      nb::raise_type_error("argument %zu of %s is not of the type that its header declares", n, kernel.name);
  const nb::gil_scoped_release release;
  kernel.run(arguments);
}

nb::dict by_name(const Kernel* kernel) {
  nb::dict found;
  for (; kernel->name; ++kernel) found[kernel->name] = nb::cpp_function([=](nb::args given) { run(*kernel, given); });
  return found;
}

// Touching a fresh output 4 KB at a time costs several times more than computing it.
void advise_huge_pages([[maybe_unused]] std::uintptr_t address, [[maybe_unused]] std::uintptr_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::uintptr_t page = 2 << 20;
  const std::uintptr_t begin = (address + page - 1) / page * page, end = (address + bytes) / page * page;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// Of the calling thread alone, and so also of the PyTorch that shares our OpenMP runtime.
void set_own_threads([[maybe_unused]] int count) {
#ifdef _OPENMP
  omp_set_num_threads(count);
#endif
}

// The kernels of each variant that this processor can run, fastest first.
nb::dict variants() {
  nb::dict found;
#ifdef X86_VARIANTS
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    found["avx512"] = by_name(avx512_kernels);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found["avx2"] = by_name(avx2_kernels);
#endif
  found["portable"] = by_name(portable_kernels);
  return found;
}

}  // namespace

NB_MODULE(_cpu, module) {
  nb::set_leak_warnings(false);  // PyTorch keeps registered operators, and so the kernels, past exit.
  module.def("set_own_threads", set_own_threads);
  module.def("variants", variants);
  module.def("advise_huge_pages", advise_huge_pages);
}
