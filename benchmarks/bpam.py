"""What each part of BPAM costs, and its per-pixel part against the twin: python benchmarks/bpam.py PHOTO"""

import torch
from racing import model_and_photo, on_backend, race
from torch import Tensor

from benchkit import ops
from benchkit.models.architectures.bpam import CPU_TILE, GPU_TILE
from benchkit.ops.sliced_layer import sliced_layer


@torch.no_grad()
def main() -> None:
    model, image, rounds = model_and_photo("bpam", "fivek", __doc__)
    (height, width), device = image.shape[2:], image.device

    grids = model.plan_for(image)
    parts = {
        "whole": lambda: model(image),
        "grid network": lambda: model.plan_for(image),
        "guides, slicing and perceptron": lambda: model.edit_fused(grids, image, True),
    }
    race(f"BPAM at {width}×{height}", parts, "whole", rounds, device)

    # One tile, as the model takes them: on the whole picture, the twin would also lose to its temporaries.
    side = min(CPU_TILE if image.is_cpu else GPU_TILE, height, width)
    top, left = (height - side) // 2, (width - side) // 2
    tile = ops.to_float(image[..., top : top + side, left : left + side]).contiguous(memory_format=torch.channels_last)

    def layer(index: int, maps: Tensor) -> Tensor:
        return sliced_layer(maps, depths[index], grids[index], (top, left, height, width)).relu_()

    depths = [model.guides[0](tile)]
    depths.append(model.guides[1](layer(0, tile)))
    backends = {name: on_backend(name, lambda: layer(1, layer(0, tile))) for name in ops.available_backends(device)}
    race(f"Slicing and perceptron, on a tile of {side}×{side}", backends, "reference", 3 * rounds, device)


if __name__ == "__main__":
    main()
