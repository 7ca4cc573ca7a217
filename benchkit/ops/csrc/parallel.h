// Shares work among threads.
#pragma once

#include "pixels.h"

namespace {

// Calls `work(task, scratch)` for every task. Each thread has `scratch_size` floats of its own.
template <class Work>
void parallel_for(Index tasks, Index threads, Index scratch_size, const Work& work) {
  const Task run = [](const void* context, Index task, Scratch& scratch) {
    (*static_cast<const Work*>(context))(task, scratch);
    finish_stores();
  };
  run_tasks(tasks, threads, scratch_size, run, &work);
}

// One of `parts` nearly equal pieces of `whole`. Cuts fall on whole blocks, to keep stores aligned.
inline Span piece(Span whole, Index part, Index parts) {
  const Index length = ((whole.end - whole.begin + parts - 1) / parts + kBlock - 1) / kBlock * kBlock;
  return {least(whole.end, whole.begin + part * length), least(whole.end, whole.begin + (part + 1) * length)};
}

// Calls `visit(run, block)` for every run of the image, with a block for it to use.
template <class Visit>
void parallel_runs(const Image& image, Index threads, Visit visit) {
  const Index parts = 1 + all_pixels(image).end / (1 << 14);
  parallel_for(parts, threads, 0, [&](Index part, Scratch&) {
    Block block{};
    for_each_run(image, piece(all_pixels(image), part, parts), [&](const Run& run) { visit(run, block); });
  });
}

}  // namespace
