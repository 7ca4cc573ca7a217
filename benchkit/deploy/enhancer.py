"""A model together with the conversions that let it take ordinary photos."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from benchkit.data.cards import card_names, find_card
from benchkit.errors import BenchkitError, UsageError
from benchkit.imaging.encodings import convert, convertible
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.photos import Photo
from benchkit.models.catalog import count_parameters, find_method
from benchkit.models.parts.sequential import SequentialModel
from benchkit.models.planned import Planned
from benchkit.models.weights import expected_input, load_weights
from benchkit.ops import from_float, to_float
from benchkit.ops.pieces import in_pieces, places_of
from benchkit.training.objective import check_output

SRGB = InputKind()
PIECE = 1 << 16
FIVEK_TERMS = "MIT-Adobe FiveK, whose photos are for non-commercial research only"


class Enhancer(NamedTuple):
    method: str
    model: nn.Module
    expects: InputKind
    terms: str | None  # Of the weights and of their training data.

    def model_input(self, pixels: Tensor, kind: InputKind) -> Tensor:
        """(1, 3, H, W) as the weights expect it. A conversion gives 16 bits, so that no levels merge."""
        if kind == self.expects:
            return pixels
        step = partial(convert, source=kind, target=self.expects)
        return in_pieces(lambda piece, _: step(piece), pixels, places_of(pixels), False, PIECE, torch.uint16)


def load_enhancer(name: str, weights: str | None, settings: Mapping[str, object], device: torch.device) -> Enhancer:
    """Without `weights`, the method's first released ones."""
    method = find_method(name)
    source = weights or next(iter(method.weights), None)
    if source is None:
        if count_parameters(model := method.build(settings)):
            raise UsageError(f"{name} has no released weights; train it with `benchkit run`, and pass --weights")
        return Enhancer(name, model.eval().to(device), SRGB, None)
    model, provenance, _ = load_weights(method, source, settings)
    if not convertible(SRGB, expects := expected_input(provenance, SRGB)):
        raise BenchkitError(f"these weights expect {expects}, which no photo converts to; choose other --weights")
    if source in method.weights:
        terms = f"{name} weights {source!r}: licence {method.weights[source].licence}. Trained on {FIVEK_TERMS}."
    elif provenance.trained_on in card_names():
        terms = f"These weights were trained on {provenance.trained_on}: {find_card(provenance.trained_on).licence}"
    else:
        terms = "The licence of these weights and the terms of their training data apply."
    return Enhancer(name, model.to(device), expects, terms)


def parse_adjustments(assignments: Sequence[str], enhancer: Enhancer) -> dict[str, float]:
    if not assignments:
        return {}
    if not isinstance(enhancer.model, SequentialModel):
        raise UsageError(f"{enhancer.method} has no operators to --adjust; use --method bilateralops, or --strength")
    try:
        given = {name.strip(): float(value) for name, value in (each.split("=") for each in assignments)}
    except ValueError:
        raise UsageError("--adjust takes OPERATOR=NUMBER; write it like --adjust exposure=0.2") from None
    return {name: strength.item() for name, strength in enhancer.model.check_strengths(given, batch=1).items()}


@torch.no_grad()
def enhance(
    enhancer: Enhancer,
    photo: Photo,
    exposure: float,
    amount: float,
    adjustments: Mapping[str, float],
    device: torch.device,
) -> tuple[Tensor, dict[str, float]]:
    """The sRGB result, (3, H, W) at the photo's depth, and the strengths of a sequential method."""
    model, pixels, strengths = enhancer.model, photo.pixels[None].to(device), {}
    image = enhancer.model_input(pixels, InputKind(encoding=photo.encoding, exposure=exposure))
    if isinstance(model, SequentialModel):
        strengths = dict(zip(model.order, model.strengths(image, adjustments)[0].tolist(), strict=True))
        output = model(image, strengths)
    else:
        output = check_output(model(image if isinstance(model, Planned) else to_float(image).contiguous()), image)
    if amount != 1 or output.dtype != photo.dtype:
        result, step = torch.empty_like(pixels, dtype=photo.dtype), max(1, PIECE // pixels.shape[3])
        for before, after, out in zip(*(each.split(step, dim=2) for each in (pixels, output, result)), strict=True):
            edited = to_float(after).clamp(0, 1)
            if amount != 1:
                edited = convert(to_float(before), InputKind(encoding=photo.encoding), SRGB).lerp(edited, amount)
            out.copy_(from_float(edited, photo.dtype))
        output = result
    return output[0].cpu(), strengths
