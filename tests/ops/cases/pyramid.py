import torch

from benchkit.ops.edges import trace_edges
from benchkit.ops.laplacian import SIZES, finish_level
from benchkit.ops.pyramid import halved_size, reduce_level
from tests.ops.cases import Case


def random_luts(shape, choose):
    return torch.rand(choose([shape[0], 1]), 3, *[choose([5, 2])] * 3)


def reducing(shape, choose):
    return torch.rand(shape), *choose([[random_luts(shape, choose)], []])


def finishing(shape, choose):
    image = torch.rand(shape)
    coarser, network = torch.rand(shape[0], 12, *halved_size(image)), 0.3 * torch.randn(sum(SIZES))
    return image, coarser, network, random_luts(shape, choose), choose([False, True])


def tracing(shape, choose):
    slopes = torch.rand(shape)
    slopes[:, 1:] -= choose([0.5, 0])
    return slopes, *choose([(0.1, 0.9), (0.3, 0.3), (0, 0.99)])


def finish(coarser=(1, 12, 2, 3), network=(354,)):
    return finish_level(torch.rand(1, 3, 4, 5), torch.rand(coarser), torch.rand(network), torch.rand(3, 2, 2, 2))


REDUCING = [("must have pixels", lambda: reduce_level(torch.rand(1, 3, 0, 4)))]
FINISHING = [("coarser must", lambda: finish(coarser=(1, 12, 2, 2))), ("network must", lambda: finish(network=(9,)))]
TRACING = [("weak <= strong", lambda: trace_edges(torch.rand(1, 3, 4, 4), 0.2, 0.1))]
CASES = [
    Case("reduce_level", reduce_level, reducing, REDUCING, differentiable=False, like_image=False, costly=True),
    Case("refine_level", finish_level, finishing, FINISHING, differentiable=False, costly=True, tolerance=4e-5),
    Case("trace_edges", trace_edges, tracing, TRACING, differentiable=False, like_image=False, costly=True),
]
