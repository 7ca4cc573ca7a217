"""The peer of the CPU benchmarks: OpenColorIO, applying one LUT."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import PyOpenColorIO as ocio
import torch
from racing import Job
from torch import Tensor

from benchkit import ops
from benchkit.ops.lut import Interpolation

OPENCOLORIO = "OpenColorIO, trilinear"
THEIRS = {"trilinear": ocio.INTERP_LINEAR, "tetrahedral": ocio.INTERP_TETRAHEDRAL}


def opencolorio(image: Tensor, lut: Tensor, interpolation: Interpolation = "trilinear") -> Job:
    """It has no threads of its own, so each of ours takes a band of rows. It gets pixels interleaved."""
    transform = ocio.Lut3DTransform(gridSize=lut.shape[-1], interpolation=THEIRS[interpolation])
    transform.setData(lut.permute(3, 2, 1, 0).numpy().ravel())
    depth = ocio.BIT_DEPTH_UINT8 if image.dtype == torch.uint8 else ocio.BIT_DEPTH_F32
    processor = ocio.Config.CreateRaw().getProcessor(transform)
    processor = processor.getOptimizedCPUProcessor(depth, depth, ocio.OPTIMIZATION_DEFAULT)
    source = np.ascontiguousarray(image[0].permute(1, 2, 0).numpy())
    result, threads = np.empty_like(source), torch.get_num_threads()

    def bands(pixels: np.ndarray) -> list[ocio.PackedImageDesc]:
        return [
            ocio.PackedImageDesc(band, band.shape[1], band.shape[0], 3, depth, *reversed(band.strides))
            for band in np.array_split(pixels, threads)
        ]

    pool, sources, results = ThreadPoolExecutor(threads), bands(source), bands(result)

    def job() -> Tensor:
        list(pool.map(processor.apply, sources, results))
        return torch.from_numpy(result).permute(2, 0, 1)[None]

    gap = (ops.to_float(job()) - ops.to_float(ops.apply_lut(image, lut, interpolation=interpolation))).abs().max()
    assert gap < (1.01 / 255 if image.dtype == torch.uint8 else 1e-5), "the contenders compute different pictures"
    return job
