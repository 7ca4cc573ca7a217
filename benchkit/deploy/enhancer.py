"""A model together with the conversions that let it take ordinary photos."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchkit.errors import BenchkitError, UsageError
from benchkit.imaging.encodings import CONVERTED_AT_A_TIME, convert, convertible
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.photos import Photo
from benchkit.models.adapter import as_model
from benchkit.models.catalog import Method, count_parameters, find_method, methods
from benchkit.models.contract import Model
from benchkit.models.infer import Result, infer
from benchkit.models.weights import expected_input, implied_method, load_weights
from benchkit.ops import to_float
from benchkit.ops.pieces import in_pieces
from benchkit.records.runs import Provenance
from benchkit.storage import shipped
from benchkit.user_toml import read_toml

SRGB = InputKind()
DEFAULT = "neurop", "fivek-lite"  # As benchmarks/defaults.py finds.
LIKELIEST_METHOD = "lut3d"  # Of weights that do not say, or whose name several methods have.


class Enhancer(NamedTuple):
    method: str
    model: Model[Any]
    terms: str | None  # Of the weights and of their training data.
    settings: Mapping[str, object] = {}


def load_enhancer(
    name: str | None, weights: str | None, settings: Mapping[str, object], device: torch.device
) -> Enhancer:
    """Without `weights`, the method's first released ones. Without `name`, the one that they or `settings` imply."""
    if not (name or weights) and (_takes(DEFAULT[0], settings) or not _takes(LIKELIEST_METHOD, settings)):
        name, weights = DEFAULT
    name = name or implied_method(weights, LIKELIEST_METHOD)
    method = find_method(name)
    source = weights or next(iter(method.weights), None)
    if source is None:
        if count_parameters(module := method.build(settings)):
            raise UsageError(f"{name} has no released weights; train it with `benchkit run`, and pass --weights")
        return Enhancer(name, as_model(module, device, SRGB), None, settings)
    module, provenance, *_, release = load_weights(method, source, settings)
    if not convertible(SRGB, expects := expected_input(provenance, SRGB)):
        raise BenchkitError(f"these weights expect {expects}, which no photo converts to; choose other --weights")
    return Enhancer(name, as_model(module, device, expects), _terms(method, provenance, release), provenance.model)


def _takes(name: str, settings: Mapping[str, object]) -> bool:
    return settings.keys() <= {*find_method(name).settings()}


def _terms(method: Method, provenance: Provenance, release: str | None) -> str:
    """Those of every dataset that the weights learned from, before any fine-tuning too."""
    cards = {card.stem: card for card in shipped("datasets").glob("*.toml")}
    # A release may be of a rendering that has no card, such as fivek-lite. Its photos are still the publisher's.
    known = (each for other in methods().values() for each in (*other.weights.values(), other.authors) if each)
    renderings = {each.trained_on for each in known if each.trained_on} - cards.keys()
    cards |= {name: cards[source] for name in renderings if (source := name.partition("-")[0]) in cards}
    lines = [f"{method.name} weights {release!r}: licence {method.weights[release].licence}."] if release else []
    for name in dict.fromkeys(lesson.trained_on for lesson in provenance.lessons):
        if name in cards:
            lines.append(f"Trained on {name}: {read_toml(cards[name])['licence']}.")
        elif name:
            lines.append(f"Trained on {name}, whose terms apply.")
        else:
            lines.append("The licence of these weights and the terms of their training data apply.")
    return " ".join(lines)


def parse_adjustments(assignments: Sequence[str], enhancer: Enhancer) -> dict[str, float]:
    if not assignments:
        return {}
    if not enhancer.model.order:
        raise UsageError(f"{enhancer.method} has no operators to --adjust; use --method bilateralops, or --strength")
    try:
        given = {name.strip(): float(value) for name, value in (each.split("=") for each in assignments)}
    except ValueError:
        raise UsageError("--adjust takes OPERATOR=NUMBER; write it like --adjust exposure=0.2") from None
    enhancer.model.check_strengths(given, batch=1)
    return given


def enhance(
    enhancer: Enhancer,
    photo: Photo,
    exposure: float,
    amount: float,
    adjustments: Mapping[str, float],
    device: torch.device,
) -> tuple[Tensor, dict[str, float]]:
    """The sRGB result, (3, H, W) at the photo's depth, and the strengths of a sequential method."""
    model, kind = enhancer.model, InputKind(encoding=photo.encoding, exposure=exposure)
    output, plan = enhance_pixels(model, photo.pixels[None].to(device), kind, amount, adjustments, photo.dtype)
    return output[0].cpu(), {name: s.item() for name, s in zip(model.order, model.strengths_in(plan), strict=True)}


def enhance_pixels(
    model: Model[Any],
    pixels: Tensor,
    kind: InputKind,
    amount: float,
    adjustments: Mapping[str, float],
    dtype: torch.dtype,
) -> Result:
    """(B, 3, H, W) -> sRGB of `dtype`, with `amount` of the edit."""
    is_final = amount == 1 and not dtype.is_floating_point
    output, plan = infer(model, pixels, kind, strengths=adjustments, dtype=dtype if is_final else None)

    def blend(edited: Tensor, rows: slice) -> Tensor:
        return convert(to_float(pixels[:, :, rows]), InputKind(encoding=kind.encoding), SRGB).lerp(edited, amount)

    if amount != 1:
        output = in_pieces(blend, output, CONVERTED_AT_A_TIME, clamp=True, dtype=dtype)
    return Result(output.to(dtype), plan)
