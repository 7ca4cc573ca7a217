"""Neural colour operators (Wang et al., ECCV 2022)."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from benchkit.models.contract import Strengths
from benchkit.models.parts.sequential import Look, Order, Sequential, Steps, amplify_chroma, rename_release
from benchkit.ops import Perceptron, perceptron_chain
from benchkit.ops.pieces import Places


class NeuralOperator(nn.Module):
    def __init__(self, identity_start: bool) -> None:
        super().__init__()
        self.encoder, self.mid_conv, self.decoder = nn.Linear(3, 64), nn.Linear(64, 64), nn.Linear(64, 3)
        if identity_start:
            self._start_as_identity()

    @torch.no_grad()
    def _start_as_identity(self) -> None:
        """Three hidden units carry the colour through, above their bend and blind to the strength."""
        amplify_chroma(self.encoder.weight)
        self.encoder.weight[:4], self.encoder.bias[:4] = torch.eye(4, 3), 0
        self.mid_conv.weight[:3], self.mid_conv.bias[:3] = torch.eye(3, 64), 1
        self.mid_conv.weight[:3, 3] = -1
        self.decoder.weight.copy_(torch.eye(3, 64))
        self.decoder.bias.fill_(-1)

    def forward(self, strength: Tensor) -> Perceptron:
        """Nothing bends between the first two layers, so they fold into one, at a twelfth of the work."""
        hidden_weight = self.mid_conv.weight @ self.encoder.weight
        hidden_bias = self.mid_conv(self.encoder.bias + strength[:, None])
        return Perceptron([(hidden_weight, hidden_bias), (self.decoder.weight, self.decoder.bias)], leak=0.01)


class NeurOp(Sequential[Perceptron]):
    """Each operator is a small network on one pixel's colour and the strength.

    Args:
        order: the operators' names.
        thumbnail: the height at which the encoder sees the image.
        identity_start: whether a fresh operator changes nothing, which short trainings depend on.
    """

    is_global = True

    def __init__(
        self,
        order: Order = ("black_clipping", "exposure", "vibrance"),
        thumbnail: Annotated[int, Field(ge=16, le=1024)] = 256,
        identity_start: bool = False,
    ) -> None:
        super().__init__(order, thumbnail, lambda: NeuralOperator(identity_start))

    def plain(self, image: Tensor, strengths: Strengths | None = None) -> tuple[Tensor, Steps[Perceptron]]:
        output, plan = super().plain(image, strengths)
        return output.clamp(0, 1), plan  # Its authors clamp in training too.

    def plan_operator(self, name: str, look: Look, strength: Tensor) -> Perceptron:
        return self.operators[name](strength)

    def apply_edit(self, edit: Perceptron, image: Tensor) -> Tensor:
        return edit.apply(image)

    def apply_edits(self, edits: Sequence[Perceptron], image: Tensor, places: Places | None, clamp: bool) -> Tensor:
        return perceptron_chain(image, edits, clamp)


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = rename_release(theirs)
    return {key: tensor.flatten(1) if tensor.shape[2:] == (1, 1) else tensor for key, tensor in state.items()}
