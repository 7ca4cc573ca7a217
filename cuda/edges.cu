// The ridges of a gradient's magnitude, joined into trees. An edge is a ridge in the tree of the strong ones.
//
// `parents` is (B, 1 + H·W). Node 0 is the root of the strong ridges, and the pixels follow. No parent is above its
// child, so a tree that meets the strong one is hung from it.
#include "pixels.cuh"

constexpr int kNoRidge = -1;
constexpr float kShallow = 0.41421356237f;

INLINE int* tree_of(const Image& slopes, Place at, int* parents) {
  return parents + at.image * (1 + slopes.height * slopes.width);
}

INLINE int node_of(const Image& slopes, Index y, Index x) { return int(1 + y * slopes.width + x); }

INLINE bool is_inside(const Image& slopes, Index y, Index x) {
  return y >= 0 && y < slopes.height && x >= 0 && x < slopes.width;
}

INLINE int root_of(const volatile int* tree, int node) {
  for (int parent; (parent = tree[node]) != node;) node = parent;
  return node;
}

KERNEL edges_find(Image slopes, int* parents, float weak, float strong) {
  const Place at = place_in(slopes, 1);
  if (!at.count) return;
  const float3 own = load(slopes, at);
  const bool is_level = fabsf(own.z) <= kShallow * fabsf(own.y), is_upright = fabsf(own.y) <= kShallow * fabsf(own.z);
  const int down = !is_level, across = is_level ? 1 : is_upright ? 0 : (own.y > 0) == (own.z > 0) ? 1 : -1;
  const auto beside = [&](Index y, Index x) { return load(slopes, {at.image, y, x, is_inside(slopes, y, x)}).x; };
  const bool is_ridge =
      own.x > weak && own.x > beside(at.y + down, at.x + across) && own.x > beside(at.y - down, at.x - across);
  int *const tree = tree_of(slopes, at, parents), node = node_of(slopes, at.y, at.x);
  tree[node] = !is_ridge ? kNoRidge : own.x > strong ? 0 : node;
  if (node == 1) tree[0] = 0;
}

// With the four neighbours that come before the pixel.
KERNEL edges_join(Image slopes, int* parents) {
  const Place at = place_in(slopes, 1);
  int* const tree = tree_of(slopes, at, parents);
  if (!at.count || tree[node_of(slopes, at.y, at.x)] == kNoRidge) return;
  for (int n = 0; n < 4; ++n) {
    const Index y = at.y + n / 3 - 1, x = at.x + n % 3 - 1;
    if (!is_inside(slopes, y, x) || tree[node_of(slopes, y, x)] == kNoRidge) continue;
    int first = node_of(slopes, at.y, at.x), second = node_of(slopes, y, x);
    while ((first = root_of(tree, first)) != (second = root_of(tree, second))) {
      const int low = min(first, second), high = max(first, second);
      // If another thread hung `high` first, what it hung it from has to be joined too.
      first = atomicMin(tree + high, low), second = low;
    }
  }
}

KERNEL edges_mark(Image slopes, int* parents, float* out) {
  const Place at = place_in(slopes, 1);
  if (!at.count) return;
  const int *tree = tree_of(slopes, at, parents), node = node_of(slopes, at.y, at.x);
  out[flat_index(slopes, at)] = tree[node] != kNoRidge && root_of(tree, node) == 0;
}
