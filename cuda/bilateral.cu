// The bilateral filter. Neighbouring threads read neighbouring pixels, so the caches serve most taps.
#include "pixels.cuh"

INLINE Index mirror(Index place, Index length) {
  if (place >= 0 && place < length) return place;
  const Index period = length > 1 ? 2 * length - 2 : 1, within = (place < 0 ? -place : place) % period;
  return within < length ? within : period - within;
}

KERNEL bilateral_filter(Image image, Index radius, Index stride, float space_fall, float colour_fall, Image out) {
  const Place at = place_in(image, 1);
  if (!at.count) return;
  const float3 centre = load(image, at);
  const Index reach = radius / stride * stride;
  float3 changes{0, 0, 0};
  float weights = 0;
  for (Index down = -reach; down <= reach; down += stride) {
    const Index y = mirror(at.y + down, image.height);
    for (Index across = -reach; across <= reach; across += stride) {
      const Index square = down * down + across * across;
      if (square > radius * radius) continue;
      const float3 change = load(image, Place{at.image, y, mirror(at.x + across, image.width), 1}) - centre;
      const float distance = fabsf(change.x) + fabsf(change.y) + fabsf(change.z);
      const float weight = exp2f(fmaxf(space_fall * square + colour_fall * distance * distance, -60));
      changes = changes + change * weight;
      weights += weight;
    }
  }
  store(centre + changes * (1 / weights), out, at);
}
