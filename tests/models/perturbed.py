import torch

import benchkit


def perturbed(name, **settings):
    """Fresh models start with zeros that would hide whole branches."""
    model = benchkit.load(name, **settings)
    for key, parameter in model.named_parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
        if key.endswith("pred_grid.bias"):  # Or most of the picture would be clamped to black.
            parameter.data = 0.2 * parameter.data + torch.eye(3, 4).flatten().repeat(8)
        if key.endswith("pred_grid.weight"):
            parameter.data *= 0.2
    return model
