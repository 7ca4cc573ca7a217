"""Inference at a fixed size as one CUDA graph. Otherwise launching a small network takes longer than running it."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UPS = 3


class Replay:
    """Calls a model on images like `example`. Every call returns the same tensor, overwritten.

    Passing `replay.input` itself, filled in place, saves a copy of the image.
    """

    @torch.no_grad()
    def __init__(self, model: Callable[[Tensor], Tensor], example: Tensor) -> None:
        if not example.is_cuda:
            raise ValueError(f"a graph needs a CUDA GPU, and the example is on {example.device}")
        # The graph holds only the addresses of the weights, so the model must outlive it.
        self.model, self.input, self.graph = model, example.clone(), torch.cuda.CUDAGraph()
        with torch.cuda.device(example.device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(WARM_UPS):
                    model(self.input)
            with torch.cuda.graph(self.graph, stream=stream):
                self.output = model(self.input)

    @torch.no_grad()
    def __call__(self, image: Tensor) -> Tensor:
        if (image.shape, image.dtype) != (self.input.shape, self.input.dtype):
            raise ValueError(f"image must be {tuple(self.input.shape)} and {self.input.dtype}, as the example was")
        if image is not self.input:
            self.input.copy_(image)
        self.graph.replay()
        return self.output
