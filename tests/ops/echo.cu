// For the launcher's test: writes out what it was given.
#include "pixels.cuh"

struct Mixed {
  float first;
  Index count;
  float second, third, last;
};

KERNEL echo(float alone, Index number, Mixed mixed, Index flag, float* out) {
  const float given[] = {alone,        float(number), mixed.first, float(mixed.count),
                         mixed.second, mixed.third,   mixed.last,  float(flag)};
  if (threadIdx.x < 8) out[threadIdx.x] = given[threadIdx.x];
}
