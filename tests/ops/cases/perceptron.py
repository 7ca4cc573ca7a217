from itertools import pairwise

import torch

from benchkit.ops import Perceptron, perceptron_chain
from tests.ops.cases import Case


def random_layers(widths, *batch):
    return [
        (torch.randn(*batch, outputs, inputs) / (2 * inputs) ** 0.5, 0.3 * torch.randn(*batch, outputs))
        for inputs, outputs in pairwise(widths)
    ]


def chained(image, *rest):
    *tensors, count, leak, clamp = rest
    layers = [(tensors[at], tensors[at + 1]) for at in range(0, len(tensors), 2)]
    stages = [Perceptron(layers[at : at + count], leak) for at in range(0, len(layers), count)]
    return perceptron_chain(image, stages, clamp)


def arguments(shape, choose):
    hidden, batch = choose([(8,), (1,), (5, 7), (4, 3, 6)]), choose([shape[:1], ()])
    layers = [layer for _ in range(choose([1, 2])) for layer in random_layers((3, *hidden, 3), *batch)]
    settings = len(hidden) + 1, choose([0.01, 0, 0.2, 1]), choose([False, True])
    return torch.rand(shape), *(tensor for layer in layers for tensor in layer), *settings


def with_stages(*stages):
    return perceptron_chain(torch.rand(2, 3, 4, 5), stages)


def of_widths(*widths, leak=0.0):
    return Perceptron(random_layers(widths), leak)


REFUSALS = [
    ("one or more", lambda: with_stages()),
    ("must be a Perceptron", lambda: with_stages(random_layers((3, 4, 3)))),
    ("one number of layers", lambda: with_stages(of_widths(3, 4, 3), of_widths(3, 4, 4, 3))),
    ("one leak", lambda: with_stages(of_widths(3, 4, 3), of_widths(3, 4, 3, leak=0.1))),
    ("leak must", lambda: with_stages(of_widths(3, 4, 3, leak=1.5))),
    ("leak must", lambda: with_stages(of_widths(3, 4, 3, leak=-0.1))),
    ("two layers or more", lambda: with_stages(of_widths(3, 3))),
    ("three outputs", lambda: with_stages(of_widths(3, 4, 4))),
    ("weight must", lambda: with_stages(of_widths(4, 4, 3))),
    ("weight must", lambda: with_stages(of_widths(3, 0, 3))),
    ("weight must", lambda: with_stages(Perceptron(random_layers((3, 4, 3), 3)))),
    ("weight must", lambda: with_stages(Perceptron(random_layers((3, 4)) + random_layers((5, 3))))),
    ("bias must", lambda: with_stages(Perceptron([(torch.rand(3, 3), torch.rand(4))] * 2))),
]
CASES = [Case("perceptron_chain", chained, arguments, REFUSALS, differentiable=False, tolerance=2e-5)]
