"""The launcher of the kernels in cuda/."""
