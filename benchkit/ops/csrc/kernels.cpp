// One instruction set's kernels. The build compiles this file once for each, naming it in VARIANT.
#include "kernels.h"

#include "lut.h"
#include "resample.h"
#include "slice.h"

#define JOIN(a, b) a##b
#define TABLE(variant) JOIN(variant, _kernels)

const Kernels TABLE(VARIANT) = {pack_lut,      widen_lut,      unpack_lut,    lut_forward,    lut_backward,
                                guide_forward, guide_backward, slice_forward, slice_backward, resample};
