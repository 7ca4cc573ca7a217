// Moves pixels of any sample type and strides in and out of small planar float blocks.
// Kernels see only blocks, which stay in the L1 cache and whose loops the compiler vectorises.
#pragma once

#include "kernels.h"

#ifdef __AVX2__
// GCC 12 takes the undefined vectors in its own AVX-512 intrinsics for mistakes.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

namespace {

// Pixels that a kernel handles at a time.
constexpr int kBlock = 64;

struct Block {
  alignas(64) float channel[3][kBlock];
};

struct Plane {
  alignas(64) float at[kBlock];
};

// Pixels [begin, end), counted through (B, H, W).
struct Span {
  Index begin, end;
};

// Up to kBlock neighbouring pixels of one row.
struct Run {
  Index image, y, x;
  int count;
};

// In place of std::vector; kernels.h says why.
template <class T>
struct Array {
  T* const at;

  explicit Array(Index count) : at(new T[count]) {}
  Array(const Array&) = delete;
  ~Array() { delete[] at; }
};

template <class T>
T least(T a, T b) {
  return a < b ? a : b;
}

inline float mix(float from, float to, float t) { return from + t * (to - from); }

// Clamps to [0, 1]. NaN fails the first comparison and becomes 0.
inline float saturate(float value) {
  value = value > 0.f ? value : 0.f;
  return value < 1.f ? value : 1.f;
}

inline Span all_pixels(const Image& image) { return {0, image.batch * image.height * image.width}; }

// Where rows follow each other in memory, one long row has no ragged ends to slow it.
template <class... Images>
void join_rows(Images&... images) {
  if (((images.row_stride == images.width * images.column_stride) && ...))
    ((images.width *= images.height, images.height = 1), ...);
}

template <class Visit>
void for_each_run(const Image& image, Span span, Visit visit) {
  for (Index pixel = span.begin; pixel < span.end;) {
    const Index row = pixel / image.width, first = pixel % image.width;
    const Index last = least(image.width, first + span.end - pixel);
    Run run{row / image.height, row % image.height, first, 0};
    for (; run.x < last; run.x += kBlock) {
      run.count = int(least<Index>(kBlock, last - run.x));
      visit(run);
    }
    pixel += last - first;
  }
}

// Calls `visit` with the run's first sample, as a pointer of the image's own type.
template <class Visit>
void with_samples(const Image& image, const Run& run, Visit visit) {
  const Index offset = run.image * image.batch_stride + run.y * image.row_stride + run.x * image.column_stride;
  switch (image.sample) {
    case Sample::float32:
      return visit(static_cast<float*>(image.data) + offset);
    case Sample::uint8:
      return visit(static_cast<std::uint8_t*>(image.data) + offset);
    case Sample::uint16:
      return visit(static_cast<std::uint16_t*>(image.data) + offset);
  }
}

inline float decode(float value) { return value; }
inline float decode(std::uint8_t code) { return code * (1.f / 255); }
inline float decode(std::uint16_t code) { return code * (1.f / 65535); }

inline void encode(float value, float& out) { out = value; }
inline void encode(float value, std::uint8_t& out) { out = std::uint8_t(int(saturate(value) * 255 + .5f)); }
inline void encode(float value, std::uint16_t& out) { out = std::uint16_t(int(saturate(value) * 65535 + .5f)); }

inline bool is_interleaved(const Image& image) { return image.channel_stride == 1 && image.column_stride == 3; }

// Asks for memory a few blocks ahead, so that fetching it overlaps with the arithmetic on this one.
template <class T>
void prefetch([[maybe_unused]] const T* samples, [[maybe_unused]] int per_block) {
#ifdef __GNUC__
  const auto ahead = reinterpret_cast<std::uintptr_t>(samples) + 4 * per_block * sizeof(T);
  for (unsigned byte = 0; byte < per_block * sizeof(T); byte += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + byte));
#endif
}

template <class T>
void split_channels(const T* __restrict samples, Block& __restrict block) {
  // Converting first leaves whole floats to shuffle, which compilers do much better than shuffling bytes.
  alignas(64) float mixed[3 * kBlock];
  for (int i = 0; i < 3 * kBlock; ++i) mixed[i] = decode(samples[i]);
  for (int i = 0; i < kBlock; ++i)
    for (int c = 0; c < 3; ++c) block.channel[c][i] = mixed[3 * i + c];
}

#if defined(__AVX512F__)
// Sixteen pixels are twelve words, three for each quarter of a vector. A shuffle index with its top bit set gives zero.
inline void split_channels(const std::uint8_t* __restrict samples, Block& __restrict block) {
  const __m512i quarters = _mm512_setr_epi32(0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0);
  const __m512i red = _mm512_or_si512(_mm512_set4_epi32(9, 6, 3, 0), _mm512_set1_epi32(0x80808000));
  for (int i = 0; i < kBlock; i += 16, samples += 48) {
    const __m512i words =
        _mm512_inserti32x4(_mm512_castsi256_si512(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(samples))),
                           _mm_loadu_si128(reinterpret_cast<const __m128i*>(samples + 32)), 2);
    const __m512i bytes = _mm512_permutexvar_epi32(quarters, words);
    for (int c = 0; c < 3; ++c) {
      const __m512i codes = _mm512_shuffle_epi8(bytes, _mm512_add_epi32(red, _mm512_set1_epi32(c)));
      _mm512_store_ps(block.channel[c] + i, _mm512_cvtepi32_ps(codes) * (1.f / 255));
    }
  }
}
#elif defined(__AVX2__)
// Eight pixels are 24 bytes, read as two overlapping halves.
inline void split_channels(const std::uint8_t* __restrict samples, Block& __restrict block) {
  const __m256i red = _mm256_or_si256(_mm256_setr_epi32(0, 3, 6, 9, 4, 7, 10, 13), _mm256_set1_epi32(0x80808000));
  for (int i = 0; i < kBlock; i += 8, samples += 24) {
    const __m256i bytes =
        _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(samples + 8), reinterpret_cast<const __m128i*>(samples));
    for (int c = 0; c < 3; ++c) {
      const __m256i codes = _mm256_shuffle_epi8(bytes, _mm256_add_epi32(red, _mm256_set1_epi32(c)));
      _mm256_store_ps(block.channel[c] + i, _mm256_cvtepi32_ps(codes) * (1.f / 255));
    }
  }
}
#endif

// Lanes past the run's end keep what they held.
inline void load(const Image& image, const Run& run, Block& __restrict block) {
  with_samples(image, run, [&](const auto* __restrict samples) {
    if (run.count == kBlock && image.column_stride == 1) {
      for (int c = 0; c < 3; ++c) {
        const auto* plane = samples + c * image.channel_stride;
        prefetch(plane, kBlock);
#pragma omp simd
        for (int i = 0; i < kBlock; ++i) block.channel[c][i] = decode(plane[i]);
      }
    } else if (run.count == kBlock && is_interleaved(image)) {
      prefetch(samples, 3 * kBlock);
      split_channels(samples, block);
    } else {
      for (int c = 0; c < 3; ++c)
        for (int i = 0; i < run.count; ++i)
          block.channel[c][i] = decode(samples[c * image.channel_stride + i * image.column_stride]);
    }
  });
}

template <class T>
void write(const float* __restrict values, int count, T* __restrict out, bool /* bypass_cache */) {
  for (int i = 0; i < count; ++i) encode(values[i], out[i]);
}

#ifdef __AVX2__
// An ordinary store first reads the line that it overwrites, which makes half as much traffic again.
inline void write(const float* __restrict values, int count, float* __restrict out, bool bypass_cache) {
  if (!bypass_cache || reinterpret_cast<std::uintptr_t>(out) % 64) return write<float>(values, count, out, false);
  for (int i = 0; i < count; i += 8) _mm256_stream_ps(out + i, _mm256_load_ps(values + i));
}
#endif

template <class T>
void merge_channels(const Block& __restrict block, T* __restrict samples, bool bypass_cache) {
  alignas(64) float mixed[3 * kBlock];
  for (int i = 0; i < kBlock; ++i)
    for (int c = 0; c < 3; ++c) mixed[3 * i + c] = block.channel[c][i];
  write(mixed, 3 * kBlock, samples, bypass_cache);
}

// The packing instructions clamp. NaN passes through the minimum and converts to the lowest integer, so becomes 0.
#if defined(__AVX512F__)
inline void merge_channels(const Block& __restrict block, std::uint8_t* __restrict samples, bool) {
  const __m512i order = _mm512_set4_epi32(0, 0x0B07030A, 0x06020905, 0x01080400);
  const __m512i words = _mm512_setr_epi32(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
  for (int i = 0; i < kBlock; i += 16, samples += 48) {
    const auto codes = [&](int c) {
      const __m512 values = _mm512_min_ps(_mm512_set1_ps(1), _mm512_load_ps(block.channel[c] + i));
      return _mm512_cvtps_epi32(values * 255);
    };
    const __m512i blue = codes(2);
    const __m512i planes = _mm512_packus_epi16(_mm512_packs_epi32(codes(0), codes(1)), _mm512_packs_epi32(blue, blue));
    const __m512i bytes = _mm512_permutexvar_epi32(words, _mm512_shuffle_epi8(planes, order));
    // Two whole stores are faster than a masked one.
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(samples), _mm512_extracti32x8_epi32(bytes, 0));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(samples + 32), _mm512_extracti32x4_epi32(bytes, 2));
  }
}
#elif defined(__AVX2__)
inline void merge_channels(const Block& __restrict block, std::uint8_t* __restrict samples, bool) {
  const __m256i order = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 0, 0, 0, 0));
  for (int i = 0; i < kBlock; i += 8, samples += 24) {
    const auto codes = [&](int c) {
      return _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(1), _mm256_load_ps(block.channel[c] + i)) * 255);
    };
    const __m256i blue = codes(2);
    const __m256i planes = _mm256_packus_epi16(_mm256_packs_epi32(codes(0), codes(1)), _mm256_packs_epi32(blue, blue));
    const __m256i bytes =
        _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(planes, order), _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(samples), _mm256_castsi256_si128(bytes));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(samples + 16), _mm256_extracti128_si256(bytes, 1));
  }
}
#endif

inline void store(const Block& __restrict block, const Run& run, const Image& image) {
  const bool outgrows_cache = all_pixels(image).end > 2'000'000;
  with_samples(image, run, [&](auto* __restrict samples) {
    if (run.count == kBlock && image.column_stride == 1) {
      for (int c = 0; c < 3; ++c) write(block.channel[c], kBlock, samples + c * image.channel_stride, outgrows_cache);
    } else if (run.count == kBlock && is_interleaved(image)) {
      merge_channels(block, samples, outgrows_cache);
    } else {
      for (int c = 0; c < 3; ++c)
        for (int i = 0; i < run.count; ++i)
          encode(block.channel[c][i], samples[c * image.channel_stride + i * image.column_stride]);
    }
  });
}

inline Index flat_index(const Image& image, const Run& run) {
  return (run.image * image.height + run.y) * image.width + run.x;
}

// The run's values in a contiguous (B, H, W) array, then zeros.
inline Plane load_plane(const float* values, const Image& image, const Run& run) {
  Plane plane{};
  values += flat_index(image, run);
  for (int i = 0; i < run.count; ++i) plane.at[i] = values[i];
  return plane;
}

inline void store_plane(const Plane& plane, const Image& image, const Run& run, float* values) {
  values += flat_index(image, run);
  for (int i = 0; i < run.count; ++i) values[i] = plane.at[i];
}

// Makes stores that bypassed the cache visible to other threads.
inline void finish_stores() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

inline void saturate(Block& block) {
  for (auto& channel : block.channel)
    for (float& value : channel) value = saturate(value);
}

}  // namespace
