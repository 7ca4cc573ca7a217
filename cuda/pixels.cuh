// Images of any strides, in the sample type that the build names in SAMPLE.
//
// Every kernel lays its blocks along the rows of an image. No headers are used, so NVRTC needs no toolkit.
#pragma once

typedef long long Index;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef float float32;
struct float16 {
  unsigned short bits;
};
typedef SAMPLE Sample;

#define KERNEL extern "C" __global__ void
#define INLINE static __device__ __forceinline__

// A (B, 3, H, W) tensor. Strides count samples. `data` is null for an output that nobody asked for.
template <class T>
struct Tensor {
  T* data;
  Index height, width, batch_stride, channel_stride, row_stride, column_stride;
};
typedef Tensor<Sample> Image;

INLINE float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE float3 operator*(float3 a, float b) { return {a.x * b, a.y * b, a.z * b}; }
INLINE float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE float3 rgb(float4 a) { return {a.x, a.y, a.z}; }

INLINE float mix(float a, float b, float t) { return a + t * (b - a); }
INLINE float3 mix(float3 a, float3 b, float t) { return {mix(a.x, b.x, t), mix(a.y, b.y, t), mix(a.z, b.z, t)}; }
INLINE float4 mix(float4 a, float4 b, float t) {
  return {mix(a.x, b.x, t), mix(a.y, b.y, t), mix(a.z, b.z, t), mix(a.w, b.w, t)};
}

// Clamps to [0, 1], with NaN as 0.
INLINE float3 saturate(float3 a) { return {__saturatef(a.x), __saturatef(a.y), __saturatef(a.z)}; }

#ifdef __CUDACC__
INLINE float widen_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

INLINE unsigned short narrow_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

INLINE float decode(float value) { return value; }
INLINE float decode(float16 value) { return widen_half(value.bits); }
INLINE float decode(uint8 code) { return code * (1.f / 255); }
INLINE float decode(uint16 code) { return code * (1.f / 65535); }

INLINE void encode(float value, float& out) { out = value; }
INLINE void encode(float value, float16& out) { out.bits = narrow_to_half(value); }
INLINE void encode(float value, uint8& out) { out = uint8(__saturatef(value) * 255 + .5f); }
INLINE void encode(float value, uint16& out) { out = uint16(__saturatef(value) * 65535 + .5f); }

// A thread's first pixel, and how many of its pixels lie inside the row. That may be none.
struct Place {
  Index image, y, x;
  int count;
};

template <class T>
INLINE Place place_in(const Tensor<T>& image, int per_thread) {
  const unsigned span = blockDim.x * per_thread, blocks_a_row = unsigned((image.width + span - 1) / span);
  const unsigned row = blockIdx.x / blocks_a_row, height = unsigned(image.height);
  const Index x = Index(blockIdx.x % blocks_a_row) * span + threadIdx.x * per_thread, left = image.width - x;
  return {row / height, row % height, x, int(left < 0 ? 0 : left < per_thread ? left : per_thread)};
}

// The place in a contiguous (B, H, W) array.
INLINE Index flat_index(const Image& image, Place at) { return (at.image * image.height + at.y) * image.width + at.x; }

template <class T>
INLINE T* address(const Tensor<T>& image, Place at) {
  return image.data + at.image * image.batch_stride + at.y * image.row_stride + at.x * image.column_stride;
}

// Pixel `i` of the thread's own; black beyond the row.
INLINE float3 load(const Image& image, Place at, int i = 0) {
  if (i >= at.count) return {0, 0, 0};
  const Sample* red = address(image, at) + i * image.column_stride;
  return {decode(red[0]), decode(red[image.channel_stride]), decode(red[2 * image.channel_stride])};
}

template <class T>
INLINE void store(float3 colour, const Tensor<T>& image, Place at, int i = 0) {
  if (i >= at.count) return;
  T* red = address(image, at) + i * image.column_stride;
  encode(colour.x, red[0]);
  encode(colour.y, red[image.channel_stride]);
  encode(colour.z, red[2 * image.channel_stride]);
}

// Four neighbouring pixels. Planar or interleaved, they are three words of four samples.
struct Quad {
  float3 pixel[4];
};

template <int sample_size>
struct WordOf {
  typedef unsigned Type;
};
template <>
struct WordOf<2> {
  typedef uint2 Type;
};
template <>
struct WordOf<4> {
  typedef uint4 Type;
};
typedef WordOf<sizeof(Sample)>::Type Word;

union Words {
  Word word[3];
  Sample sample[12];
};

// The samples from one of a quad's words to the next, or 0 if it cannot be moved as aligned words.
INLINE Index word_step(const Image& image, Place at) {
  if (at.count < 4 || reinterpret_cast<unsigned long long>(address(image, at)) % sizeof(Word)) return 0;
  if (image.column_stride == 1) return image.channel_stride % 4 ? 0 : image.channel_stride;
  return image.column_stride == 3 && image.channel_stride == 1 ? 4 : 0;
}

// Each pixel is used once, so it streams past the caches and leaves them to the tables.
INLINE Quad load_quad(const Image& image, Place at) {
  Quad quad;
  if (const Index step = word_step(image, at)) {
    Words words;
#pragma unroll
    for (int w = 0; w < 3; ++w) words.word[w] = __ldcs(reinterpret_cast<const Word*>(address(image, at) + w * step));
    const Sample* s = words.sample;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float3 planar{decode(s[i]), decode(s[4 + i]), decode(s[8 + i])};
      const float3 interleaved{decode(s[3 * i]), decode(s[3 * i + 1]), decode(s[3 * i + 2])};
      quad.pixel[i] = image.column_stride == 1 ? planar : interleaved;
    }
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) quad.pixel[i] = load(image, at, i);
  }
  return quad;
}

INLINE void store_quad(const Quad& quad, const Image& image, Place at) {
  if (const Index step = word_step(image, at)) {
    const auto value = [&](int i, int c) {
      return c == 0 ? quad.pixel[i].x : c == 1 ? quad.pixel[i].y : quad.pixel[i].z;
    };
    Words words;
#pragma unroll
    for (int n = 0; n < 12; ++n) {
      const float planar = value(n % 4, n / 4), interleaved = value(n / 3, n % 3);
      encode(image.column_stride == 1 ? planar : interleaved, words.sample[n]);
    }
#pragma unroll
    for (int w = 0; w < 3; ++w) __stcs(reinterpret_cast<Word*>(address(image, at) + w * step), words.word[w]);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) store(quad.pixel[i], image, at, i);
  }
}
