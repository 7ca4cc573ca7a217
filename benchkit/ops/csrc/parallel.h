// Shares numbered tasks among threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "kernels.h"

// Calls `work(task, scratch)` for every task. Each thread has `scratch_size` floats of its own, aligned to a
// cache line, which it keeps from one task to the next; `scratch.holds` is for noting what they contain.
struct Scratch {
  float* floats;
  Index holds = -1;
};

template <class Work>
void parallel_for(Index tasks, int threads, Index scratch_size, Work work) {
  threads = int(std::clamp<Index>(tasks, 1, threads));
  const Index stride = (scratch_size + 15) / 16 * 16;
  const std::unique_ptr<float[]> memory(new float[threads * stride + 16]);
  float* const aligned = memory.get() + (16 - reinterpret_cast<std::uintptr_t>(memory.get()) / 4 % 16);

  std::atomic<Index> next_thread{0}, next_task{0};
  const auto drain = [&] {
    Scratch scratch{aligned + stride * next_thread++};
    for (Index task; (task = next_task++) < tasks;) work(task, scratch);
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

// One of `parts` nearly equal pieces of `whole`. Cuts fall on whole blocks, to keep stores aligned.
inline Span piece(Span whole, Index part, Index parts) {
  const Index length = ((whole.end - whole.begin + parts - 1) / parts + kBlock - 1) / kBlock * kBlock;
  return {std::min(whole.end, whole.begin + part * length), std::min(whole.end, whole.begin + (part + 1) * length)};
}
