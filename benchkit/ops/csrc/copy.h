// Copies an image into another sample type.
#pragma once

#include "parallel.h"

namespace {

inline void copy_samples(Index threads, Image image, Image out) {
  join_rows(image, out);
  parallel_runs(image, threads, [&](const Run& run, Block& pixels) {
    load(image, run, pixels);
    store(pixels, run, out);
  });
}

}  // namespace
