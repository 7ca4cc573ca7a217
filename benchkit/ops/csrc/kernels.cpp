// One instruction set's kernels. The build compiles this file once for each, naming its table in VARIANT.
#include <utility>

#include "every_header.h"  // Written by the build.

namespace {

constexpr Kind kind(Image*) { return Kind::image; }
constexpr Kind kind(Floats*) { return Kind::floats; }
constexpr Kind kind(Ints*) { return Kind::ints; }
constexpr Kind kind(Index*) { return Kind::index; }
constexpr Kind kind(float*) { return Kind::real; }

template <class... Parameters, std::size_t... n>
void call(void (*kernel)(Parameters...), const Argument* arguments, std::index_sequence<n...>) {
  kernel(reinterpret_cast<const Parameters&>(arguments[n])...);
}

template <auto kernel, class... Parameters>
constexpr Kernel bind(const char* name, void (*)(Parameters...)) {
  const auto run = [](const Argument* given) { call(kernel, given, std::index_sequence_for<Parameters...>()); };
  return {name, {kind(static_cast<Parameters*>(nullptr))...}, run};
}

}  // namespace

#define BIND(kernel) bind<kernel>(#kernel, kernel)

// A constant, so that loading the module runs none of this instruction set's code.
// clang-format off
constexpr Kernel VARIANT[] = {
    BIND(bilateral_filter),
    BIND(blur),
    BIND(convolve_forward), BIND(convolve_backward),
    BIND(drops_forward), BIND(drops_backward),
    BIND(curves_forward), BIND(curves_backward),
    BIND(guide_forward), BIND(guide_backward),
    BIND(histogram_forward), BIND(histogram_backward),
    BIND(lut_forward), BIND(lut_backward),
    BIND(perceptron_chain),
    BIND(placed_lut),
    BIND(planes_to_rgb), BIND(rgb_to_planes), BIND(planes_look_up),
    BIND(resample),
    BIND(reduce_level), BIND(refine_level), BIND(trace_edges),
    BIND(copy_samples),
    BIND(palette_mark), BIND(palette_list), BIND(palette_paint),
    BIND(slice_forward), BIND(slice_backward),
    BIND(layer_forward), BIND(layer_backward),
    {},
};
