"""Training on inputs and their targets."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, get_type_hints

import numpy as np
import torch
from torch import Tensor, nn

from benchkit.data.dataset import ROLES, Kept
from benchkit.errors import BenchkitError, UsageError
from benchkit.ops import resize
from benchkit.ops.resizing import Size
from benchkit.training.augment import (
    Cut,
    Orientation,
    Tint,
    random_orientation,
    random_spots,
    random_tint,
    random_window,
)
from benchkit.training.feed import Batch, Group, alike
from benchkit.training.gather import (
    crop_of,
    cropped,
    in_one_block,
    picked,
    recoloured,
    reoriented,
    resized,
    size_viewed,
    upload,
    viewed,
)
from benchkit.training.losses import LOSSES, NEED_NEIGHBOURS
from benchkit.training.masked import MASKED, emphasised
from benchkit.training.objective import Objective, Setup
from benchkit.training.store import Store
from benchkit.training.users_losses import UsersLoss

# The losses that are a mean over values, each of which can therefore have a weight of its own.
BY_VALUE = {"l1": torch.abs, "l2": torch.square}


class Sample(NamedTuple):
    """The random choices for one pair."""

    input: Cut
    target: Cut
    spots: np.ndarray  # (2, augment.pixels)
    tint: Tint
    masks: Sequence[Cut] = ()  # Its one mask, if the loss takes that.


class Paired(Objective):
    own_terms = (*LOSSES, *MASKED)
    takes_users_losses = True

    def __init__(self, setup: Setup, networks: Mapping[str, nn.Module] = {}) -> None:
        super().__init__(setup, networks)
        self.pairs = setup.dataset.divide(setup.split)[0]
        self.masked = {name: MASKED[name] for name in self.weights if name in MASKED}
        self.roles: tuple[Kept, ...] = (*ROLES, "mask") if self.masked else ROLES
        files = [file for pair in self.pairs for role, file in pair.files().items() if role in self.roles]
        self.store = Store(setup.dataset.read, files, self.device)
        if not self.pairs:
            raise BenchkitError(
                f"{setup.dataset.manifest.name!r} leaves no pairs to train on; prepare it with more or, "
                "for unrelated folders, use --recipe unpaired"
            )
        for name in self.masked:
            if not setup.dataset.manifest.has_masks:
                raise UsageError(
                    f"loss.{name} needs masks, and {setup.dataset.manifest.name!r} has none; prepare it with "
                    f"--mask DIR, or add --set loss.{name}=0 --set loss.{name.removesuffix('_hc')}=1"
                )
            if any(getattr(type(self), own) is not getattr(Paired, own) for own in ("read", "draw", "step")):
                raise UsageError(f"this objective has no masks to give loss.{name}; leave it out")
        self.users_losses = {name: UsersLoss(name, self.device) for name in self.weights if ":" in name}
        self.state |= {f"loss {name}": loss for name, loss in self.users_losses.items()}
        if not self.weights.keys() & {*LOSSES, *self.own_terms, *self.users_losses} - {"tv", "adversarial"}:
            raise UsageError("the recipe has no loss that compares with the target; add one, as in --set loss.l1=1")
        if self.augment.pixels and not self.model.is_global:
            raise UsageError("augment.pixels needs a model that maps colours alone; add --set augment.pixels=none")
        if self.augment.pixels:
            spatial = [name for name, loss in self.users_losses.items() if not loss.is_pointwise()]
            for name in sorted([*spatial, *self.weights.keys() & NEED_NEIGHBOURS]):
                raise UsageError(
                    f"loss.{name} needs whole pictures; add --set augment.pixels=none --set augment.resize=128"
                )

    def __len__(self) -> int:
        return len(self.pairs)

    def read(self, index: int, rng: np.random.Generator) -> list[Tensor]:
        """The input, the target and, if the loss takes it, the mask, as a view with three channels."""
        files = self.pairs[index].files()
        image, target, *masks = (self.store(files[role]) for role in self.roles)
        return [image, target, *(mask.expand(3, -1, -1) for mask in masks)]

    def draw(self, example: list[Tensor], rng: np.random.Generator) -> Group:
        """The input and target or, with `augment.pixels`, some of their pixels and the model's look at the input.

        Any mask comes last.
        """
        return self._group([self._sample(example, rng)])

    def gather(self, examples: Iterable[list[Tensor]], rng: np.random.Generator) -> Iterable[Group]:
        if type(self).draw is not Paired.draw or (self.augment.pixels and not self._looks_at_a_thumbnail):
            return super().gather(examples, rng)
        samples = (self._sample(example, rng) for example in examples)
        make = self._padded_group if self._pads else self._ragged_group if self._plans_together else self._group
        return map(make, alike(samples, self._measure))

    def _sample(self, example: list[Tensor], rng: np.random.Generator) -> Sample:
        window = random_window(example[0], self.augment, rng)
        spots = random_spots(window, self.augment.pixels, rng) if self.augment.pixels else np.empty((2, 0))
        orientation = random_orientation(self.augment, rng)
        image, target, *masks = (Cut(picture, window, orientation) for picture in example)
        return Sample(image, target, spots, random_tint(self.augment, rng), masks)

    def _measure(self, sample: Sample) -> tuple[Size | None, int]:
        if self.augment.pixels:
            return None, 6 * self.augment.pixels + 3 * self.model.side**2
        height, width = size_viewed(sample.input, self.augment)
        return None if self._pads or self._plans_together else (height, width), 6 * height * width

    def _group(self, samples: Sequence[Sample]) -> Group:
        inputs, targets, spots, tints, own = zip(*samples, strict=True)
        sides = inputs, targets, *zip(*own, strict=True)
        if not self.augment.pixels:
            image, *others = (viewed(cuts, self.augment, self.device) for cuts in sides)
            return recoloured(image, tints), *others
        if self._looks_at_a_thumbnail:
            look = resized(inputs, (self.model.side,) * 2, self.device)
        else:
            look = reoriented(
                [self.model.look(upload(crop_of(cut), self.device)) for cut in inputs], inputs, self.device
            )
        pixels, target, *masks = (picked(cuts, spots, self.device) for cuts in sides)
        return recoloured(pixels, tints), target, recoloured(look, tints), *masks

    def _padded_group(self, samples: Sequence[Sample]) -> Group:
        """Crops of any sizes on one canvas, the looks at the true crops, and each pixel's share of the mean loss."""
        inputs, targets, _, tints, own = zip(*samples, strict=True)
        look = resized(inputs, (self.model.side,) * 2, self.device, tints)
        # A colour's place does not matter, so all lie flat. Few sizes of canvas then fit them, and need few graphs.
        inputs, *others = (
            tuple(
                cut._replace(orientation=Orientation(turns=cut.window[0].length > cut.window[1].length)) for cut in cuts
            )
            for cuts in (inputs, targets, *zip(*own, strict=True))
        )
        heights, widths = np.array([cut.size for cut in inputs]).T[..., None, None, None]
        size = _rounded_up(heights.max()), _rounded_up(widths.max())
        down = (np.arange(size[0])[:, None] < heights) / (3 * heights * widths * len(samples))
        across = np.arange(size[1]) < widths
        image, target, *masks = (cropped(cuts, self.device, size) for cuts in (inputs, *others))
        shares = upload(down.astype(np.float32), self.device) * upload(across, self.device)
        return recoloured(image, tints), target, look, shares, *masks

    def _ragged_group(self, samples: Sequence[Sample]) -> Group:
        """The looks at crops of any sizes, and then each input and its target."""
        inputs, targets, _, tints, _ = zip(*samples, strict=True)
        sizes = [cut.size for cut in inputs]
        largest = max(height for height, _ in sizes), max(width for _, width in sizes)
        both = recoloured(cropped(inputs, self.device, largest), tints), cropped(targets, self.device, largest)
        crops = (each[index, None, :, :height, :width] for index, (height, width) in enumerate(sizes) for each in both)
        return resized(inputs, (self.model.side,) * 2, self.device, tints), *crops

    @cached_property
    def _looks_at_a_thumbnail(self) -> bool:
        side = self.model.side
        trial = torch.rand(1, 3, side + 1, side + 2, generator=torch.Generator().manual_seed(0)).to(self.device)
        return torch.equal(self.model.look(trial), resize(trial, (side, side)))

    @cached_property
    def _pads(self) -> bool:
        terms = self.weights.keys() - self.model.penalty_names
        return self.model.is_global and terms <= {*BY_VALUE, *MASKED} and self._joins_sizes

    @cached_property
    def _plans_together(self) -> bool:
        """Where padding would change the result, crops can still share the network, if its plan is one tensor."""
        model = self.model
        takes_any_size = model.size_multiple == model.least_size == 1
        if self.masked:
            return False
        return self._joins_sizes and takes_any_size and get_type_hints(model.plan).get("return") is Tensor

    @cached_property
    def _joins_sizes(self) -> bool:
        """Whether crops of varying size may form one group, which only an accelerator gains from."""
        augment = self.augment
        varies = (augment.crop < 1 or augment.trim) and not (augment.resize or augment.patch or augment.pixels)
        if not (varies and type(self) is Paired and self.store.is_whole and self.is_all_ours()):
            return False
        sides = ([self.store(getattr(pair, role)) for pair in self.pairs] for role in self.roles)
        return all(map(in_one_block, sides)) and self._looks_at_a_thumbnail

    def compare(self, image: Tensor, target: Tensor, look: Tensor | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        """The output, and the terms of the loss by name."""
        output, terms = self.run_model(image, look)
        terms |= {name: loss(output, target, self.model.extras) for name, loss in self.users_losses.items()}
        return output, terms | {name: LOSSES[name](output, target) for name in self.weights if name in LOSSES}

    def step(self, batch: Batch) -> float | Tensor:
        loss = self._padded_loss if self._pads else self._ragged_loss if self._plans_together else self._loss
        return self.descend("model", loss, batch)

    def _loss(self, *group: Tensor) -> Tensor:
        if not self.masked:
            return self.total(self.compare(*group)[1])
        output, terms = self.compare(*group[:-1])
        error = emphasised(output - group[1], group[-1])
        return self.total(terms | {name: measure(error).mean() for name, measure in self.masked.items()})

    def _padded_loss(self, image: Tensor, target: Tensor, look: Tensor, shares: Tensor, *masks: Tensor) -> Tensor:
        output, terms = self.run_model(image, look)
        error = output - target
        terms |= {name: (measure(emphasised(error, *masks)) * shares).sum() for name, measure in self.masked.items()}
        return self.total(
            terms | {name: (BY_VALUE[name](error) * shares).sum() for name in self.weights if name in BY_VALUE}
        )

    def _ragged_loss(self, look: Tensor, *crops: Tensor) -> Tensor:
        with self.autocast():
            plans = self.model.plan(look).split(1)
        each = []
        for plan, image, target in zip(plans, crops[::2], crops[1::2], strict=True):
            output, terms = self.run_model(image, plan=plan)
            each.append(terms | {name: LOSSES[name](output, target) for name in self.weights if name in LOSSES})
        return self.total({name: torch.stack([terms[name] for terms in each]).mean() for name in each[0]})


def _rounded_up(side: int) -> int:
    """To a power of two, or to three quarters of one."""
    step = 1 << max(0, int(side - 1).bit_length() - 2)
    return int(-(-side // step) * step)
