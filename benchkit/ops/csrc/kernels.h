// What module.cpp and each instruction set's build of kernels.cpp share.
//
// Plain data only. The linker keeps one copy of an inline function, and if that were the AVX-512 one, older
// processors would crash in it. So the other headers keep to an unnamed namespace and use no library templates.
#pragma once

#include <cstdint>

using Index = std::int64_t;

enum class Sample { float32, uint8, uint16 };

// A (B, 3, H, W) tensor. Strides count samples. `data` is null for an output that nobody asked for.
struct Image {
  void* data;
  Sample sample;
  Index batch, height, width;
  Index batch_stride, channel_stride, row_stride, column_stride;
};

// A contiguous float32 tensor. `data` is null for one that is left out.
constexpr unsigned kMaxAxes = 8;
struct Floats {
  float* data;
  Index shape[kMaxAxes];
};

// A contiguous int32 tensor.
struct Ints {
  std::int32_t* data;
};

// The types of a kernel's parameters. `Kind` says which of them an argument is.
enum class Kind { none, image, floats, ints, index, real };
union Argument {
  Image image;
  Floats floats;
  Ints ints;
  Index index;
  float real;
};

constexpr unsigned kMaxArguments = 16;
struct Kernel {
  const char* name;
  Kind kinds[kMaxArguments];
  void (*run)(const Argument* arguments);
};

// Each ends with a kernel that has no name.
extern const Kernel portable_kernels[], avx2_kernels[], avx512_kernels[];

// A thread's own floats, aligned to a cache line and kept from one task to the next.
struct Scratch {
  float* floats;
  Index holds;  // For noting what they contain. It starts at -1.
};

using Task = void (*)(const void* context, Index task, Scratch& scratch);
void run_tasks(Index tasks, Index threads, Index scratch_size, Task run, const void* context);
