import torch

import benchkit


def perturbed(name, **settings):
    """Fresh models start with zeros that would hide whole branches."""
    model = benchkit.load(name, **settings)
    for parameter in model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    return model
