// The distinct colours of an 8-bit image, and painting it with other colours in their place.
#pragma once

#include <atomic>  // Its operations are always inlined, so no copy is shared among instruction sets.
#include <cstring>

#include "parallel.h"

namespace {

// The table has an entry for each 32 colours, which are numbered as red + 256 green + 65536 blue.
struct Entry {
  std::atomic<std::uint32_t> present;  // A bit for each.
  std::uint32_t rank;                  // How many lower colours are present.
};
constexpr Index kEntries = 1 << 19;

struct Numbers {
  alignas(64) std::uint32_t at[kBlock];
};

inline Numbers colour_numbers(const Image& image, const Run& run, Block& pixels) {
  load(image, run, pixels);
  Numbers numbers;
  for (int i = 0; i < kBlock; ++i) {
    const auto code = [&](int c) { return int(pixels.channel[c][i] * 255 + .5f); };
    numbers.at[i] = code(0) | code(1) << 8 | code(2) << 16;
  }
  return numbers;
}

// Compilers make one instruction of this where there is one.
inline std::uint32_t count_bits(std::uint32_t bits) {
  bits -= bits >> 1 & 0x55555555;
  bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
  return ((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24;
}

// Adds the image's colours to the table, and the number that it lacked to `count`.
inline void palette_mark(Index threads, Image image, Ints table, Ints count) {
  join_rows(image);
  Entry* const entries = reinterpret_cast<Entry*>(table.data);
  const Index parts = 1 + all_pixels(image).end / (1 << 16);
  parallel_for(parts, threads, 0, [&](Index part, Scratch&) {
    Block pixels{};
    int fresh = 0;
    for_each_run(image, piece(all_pixels(image), part, parts), [&](const Run& run) {
      const Numbers numbers = colour_numbers(image, run, pixels);
      // Listed without a branch, which a grainy photo would mispredict.
      std::uint32_t missing[kBlock];
      int length = 0;
      for (int i = 0; i < run.count; ++i) {
        const std::uint32_t number = missing[length] = numbers.at[i];
        length += ~entries[number / 32].present.load(std::memory_order_relaxed) >> number % 32 & 1;
      }
      for (int i = 0; i < length; ++i) {
        const std::uint32_t bit = 1u << missing[i] % 32;
        fresh += !(entries[missing[i] / 32].present.fetch_or(bit, std::memory_order_relaxed) & bit);
      }
    });
    *reinterpret_cast<std::atomic<int>*>(count.data) += fresh;
  });
}

// Fills in the table's ranks, and lists its colours in that order. `colours` is uint8 and channels-last.
inline void palette_list(Index, Ints table, Image colours) {
  Entry* const entries = reinterpret_cast<Entry*>(table.data);
  std::uint8_t* const out = static_cast<std::uint8_t*>(colours.data);
  std::uint32_t rank = 0;
  for (std::uint32_t n = 0; n < kEntries; ++n) {
    entries[n].rank = rank;
    for (std::uint32_t rest = entries[n].present.load(std::memory_order_relaxed); rest; rest &= rest - 1, ++rank) {
      const std::uint32_t number = 32 * n + count_bits(~rest & (rest - 1));
      for (int c = 0; c < 3; ++c) out[3 * rank + c] = std::uint8_t(number >> 8 * c);
    }
  }
}

// Four samples are quicker to move than three. The next pixel overwrites the extra one.
template <class T>
void copy_colours(const T* __restrict colours, const Numbers& ranks, int count, const Image& image, T* __restrict out) {
  int i = 0;
  if (is_interleaved(image))
    for (; i < count - 1; ++i) std::memcpy(out + 3 * i, colours + 3 * ranks.at[i], 4 * sizeof(T));
  const Index across = image.column_stride, between = image.channel_stride;
  for (; i < count; ++i)
    for (int c = 0; c < 3; ++c) out[c * between + i * across] = colours[3 * ranks.at[i] + c];
}

// `colours` is channels-last, of the type of `out`, and has a pixel to spare after the last that is ranked.
inline void palette_paint(Index threads, Image image, Ints table, Image colours, Image out) {
  join_rows(image, out);
  const Entry* const entries = reinterpret_cast<const Entry*>(table.data);
  parallel_runs(image, threads, [&](const Run& run, Block& pixels) {
    Numbers ranks = colour_numbers(image, run, pixels);
    for (int i = 0; i < run.count; ++i) {
      const Entry& entry = entries[ranks.at[i] / 32];
      const std::uint32_t lower = (1u << ranks.at[i] % 32) - 1;
      ranks.at[i] = entry.rank + count_bits(entry.present.load(std::memory_order_relaxed) & lower);
    }
    with_samples(out, run, [&](auto* samples) {
      const auto* own = static_cast<decltype(samples)>(colours.data) + run.image * colours.batch_stride;
      copy_colours(own, ranks, run.count, out, samples);
    });
  });
}

}  // namespace
