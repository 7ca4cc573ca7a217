"""What each part of BPAM costs, and its per-pixel part against the twin: python benchmarks/bpam.py PHOTO"""

import argparse
from pathlib import Path

import torch
from racing import on_backend, race, resized
from torch import Tensor

import benchkit
from benchkit import ops
from benchkit.experiments.meters import peak_memory
from benchkit.imaging.files import read_image
from benchkit.models.architectures.bpam import CPU_TILE, GPU_TILE
from benchkit.ops.sliced_layer import sliced_layer
from benchkit.progress import format_bytes


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--size", type=int, nargs=2, default=(4000, 3000), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    (width, height), device = given.size, given.device
    model = benchkit.load("bpam", "fivek").to(device)
    image = ops.from_float(resized(read_image(given.photo), width, height), torch.uint8).to(device)
    print(f"Peak memory: {format_bytes(peak_memory(lambda: model(image), device))}")

    grids = model.plan_for(image)
    parts = {
        "whole": lambda: model(image),
        "grid network": lambda: model.plan_for(image),
        "guides, slicing and perceptron": lambda: model.edit_fused(grids, image, True),
    }
    race(f"BPAM at {width}×{height}", parts, "whole", given.rounds, device)

    # One tile, as the model takes them: on the whole picture, the twin would also lose to its temporaries.
    side = min(CPU_TILE if image.is_cpu else GPU_TILE, height, width)
    top, left = (height - side) // 2, (width - side) // 2
    tile = ops.to_float(image[..., top : top + side, left : left + side]).contiguous(memory_format=torch.channels_last)

    def layer(index: int, maps: Tensor) -> Tensor:
        return sliced_layer(maps, depths[index], grids[index], (top, left, height, width)).relu_()

    depths = [model.guides[0](tile)]
    depths.append(model.guides[1](layer(0, tile)))
    backends = {name: on_backend(name, lambda: layer(1, layer(0, tile))) for name in ops.available_backends(device)}
    race(f"Slicing and perceptron, on a tile of {side}×{side}", backends, "reference", 3 * given.rounds, device)


if __name__ == "__main__":
    main()
