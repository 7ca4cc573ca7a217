// Finding a place in a bilateral grid.
#pragma once

#include "pixels.cuh"

// A position among the nodes of one axis. With a single node, `low` and `high` are both 0.
struct Between {
  int low, high;
  float along;
};

INLINE Between between(float place, Index size) {
  const int last = int(size) - 1;
  const float position = fminf(fmaxf(place * (last + 1) - .5f, 0.f), last);
  const int low = max(min(int(position), last - 1), 0);
  return {low, min(low + 1, last), position - low};
}
