// The curve guide on its own, and its gradients.
#include "curves.cuh"
#include "sums.cuh"

KERNEL guide_forward(Image image, Curves curves, float* out) {
  const Place at = place_in(image, 4);
  const Four guide = unclamped_guide(load_quad(image, at), curves);
#pragma unroll
  for (int i = 0; i < 4; ++i)
    if (i < at.count) out[flat_index(image, at) + i] = __saturatef(guide.at[i]);
}

// `grad_curves` has a row for each warp, which the caller adds up. So there are no atomics.
KERNEL guide_backward(Image image, Curves curves, const float* grad_out, Image grad_image, float* grad_curves) {
  const Place at = place_in(image, 4);
  float* const row = grad_curves + (Index(blockIdx.x) * blockDim.x + threadIdx.x) / 32 * curves.size();
  const auto total = [&](int parameter, float share) {
    share = warp_sum(share);
    if (threadIdx.x % 32 == 0) row[parameter] = share;
  };
  const auto sum = [](const Four& four) { return four.at[0] + four.at[1] + four.at[2] + four.at[3]; };

  const Quad quad = load_quad(image, at);
  const Four guide = unclamped_guide(quad, curves);
  Four grad = load_four(grad_out, image, at);
#pragma unroll
  for (int i = 0; i < 4; ++i) grad.at[i] = guide.at[i] > 0 && guide.at[i] < 1 ? grad.at[i] : 0.f;
  total(curves.offset(), sum(grad));

  Quad result{};
  for (int c = 0; c < 3; ++c) {
    const Four mixed = mixed_channel(quad, curves, c);
    const float projection = curves[curves.projection(c)];
    Four grad_mixed{};
    float grad_projection = 0;
    for (int k = 0; k < curves.knots; ++k) {
      const float shift = curves[curves.shift(c, k)], slope = curves[curves.slope(c, k)];
      float passed = 0, weighted = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float past = mixed.at[i] - shift, through = past > 0 ? grad.at[i] : 0.f;
        passed += through;
        weighted += through * past;
        grad_mixed.at[i] += through * slope * projection;
      }
      grad_projection += weighted * slope;
      total(curves.slope(c, k), weighted * projection);
      total(curves.shift(c, k), -passed * slope * projection);
    }
    float3 grad_row{0, 0, 0};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      grad_row = grad_row + quad.pixel[i] * grad_mixed.at[i];
      result.pixel[i] = result.pixel[i] + curves.row(c) * grad_mixed.at[i];
    }
    total(curves.projection(c), grad_projection);
    total(curves.bias(c), sum(grad_mixed));
    total(curves.matrix(c, 0), grad_row.x);
    total(curves.matrix(c, 1), grad_row.y);
    total(curves.matrix(c, 2), grad_row.z);
  }
  if (grad_image.data) store_quad(result, grad_image, at);
}
