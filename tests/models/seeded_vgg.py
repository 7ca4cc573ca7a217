"""Stand-ins for the pretrained VGGs, whose files are over 500 MB each."""

import math

import safetensors.torch
import torch

from benchkit.models.parts import vgg


def use_seeded_vgg(network, folder, monkeypatch, widths=(4, 6, 8, 8, 8), code_length=16):
    """Has `network` read from a narrow file in torchvision's layout, filled from a seed. Returns its tensors."""
    monkeypatch.setattr(vgg, "WIDTHS", widths)
    monkeypatch.setattr(vgg, "CODE_LENGTH", code_length)
    generator, state = torch.Generator().manual_seed(0), {}
    for key, shape in vgg.layers_of(network).values():
        state[f"{key}.weight"] = torch.randn(shape, generator=generator) * math.sqrt(2 / math.prod(shape[1:]))
        state[f"{key}.bias"] = torch.randn(shape[0], generator=generator) / 10
    safetensors.torch.save_file(state, folder / f"{network.name}.safetensors")
    monkeypatch.setenv(network.variable, str(folder / f"{network.name}.safetensors"))
    return state
