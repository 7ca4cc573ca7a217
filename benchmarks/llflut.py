"""What each part of LLF-LUT costs, and its per-pixel part against the twins: python benchmarks/llflut.py PHOTO"""

import argparse
from pathlib import Path

import torch
from racing import on_backend, race, resized

import benchkit
from benchkit import ops
from benchkit.experiments.meters import peak_memory
from benchkit.imaging.files import read_image
from benchkit.ops.laplacian import finish_level
from benchkit.ops.pyramid import halved_size, reduce_level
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
    model = benchkit.load("llflut", "fivek-xyz").to(device)
    image = ops.from_float(resized(read_image(given.photo), width, height), torch.uint8).to(device)
    print(f"Peak memory: {format_bytes(peak_memory(lambda: model(image), device))}")

    # No time depends on the values in these two.
    quarter = torch.rand(1, 10, (height + 3) // 4, (width + 3) // 4, device=device)
    state = torch.rand(1, 12, *halved_size(image), device=device) / 10
    look, luts = model.look(image), model.plan_for(image).luts
    network = torch.nn.utils.parameters_to_vector(model.finer[-1].parameters())

    def both_passes() -> None:
        reduce_level(image, luts)
        finish_level(image, state, network, luts, clamp=True)

    parts = {
        "whole": lambda: model(image),
        "transformer": lambda: model.plan(look),
        "coarsest detail network": lambda: model.coarsest(quarter),
        "both full-size passes": both_passes,
    }
    race(f"LLF-LUT at {width}×{height}", parts, "whole", given.rounds, device)
    backends = {name: on_backend(name, both_passes) for name in ops.available_backends(device)}
    race("Both full-size passes", backends, "reference", given.rounds, device)


if __name__ == "__main__":
    main()
