"""What each part of LLF-LUT costs, and its per-pixel part against the twins: python benchmarks/llflut.py PHOTO"""

import torch
from racing import model_and_photo, on_backend, race

from benchkit import ops
from benchkit.ops.laplacian import finish_level
from benchkit.ops.pyramid import halved_size, reduce_level


@torch.no_grad()
def main() -> None:
    model, image, rounds = model_and_photo("llflut", "fivek-xyz", __doc__)
    (height, width), device = image.shape[2:], image.device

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
    race(f"LLF-LUT at {width}×{height}", parts, "whole", rounds, device)
    backends = {name: on_backend(name, both_passes) for name in ops.available_backends(device)}
    race("Both full-size passes", backends, "reference", rounds, device)


if __name__ == "__main__":
    main()
