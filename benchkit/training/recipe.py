"""Everything that decides a training, apart from its seed and its data.

A run is identified by the settings that differ from the defaults here. So a new setting may be added,
with a default that keeps today's behaviour, but an existing default must never change.
"""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from benchkit.data.limits import DEFAULT_LEVELS, DEFAULT_SCENES, MAX_LEVELS, MAX_SCENES

Fraction = Annotated[float, Field(ge=0, lt=1)]
Jitter = Literal["brightness", "saturation"]
Side = Annotated[int, Field(ge=1, le=16384)]

OPTIMIZERS = {"adam": "torch.optim:Adam", "adamw": "torch.optim:AdamW", "sgd": "torch.optim:SGD"}
FALLS = ("cosine", "linear", "exponential")
SCHEDULES = ("constant", "one-cycle", "step", *FALLS)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: object, about: ValidationInfo) -> object:
        """TOML has no null, and to Python true is the number 1."""
        kind = cls.model_fields[str(about.field_name)].annotation
        if isinstance(value, bool) and kind is not bool:
            raise ValueError("this is not a matter of true or false")
        return None if isinstance(value, str) and value.lower() == "none" and type(None) in get_args(kind) else value


def _ours_or_a_users(name: str, ours: Collection[str]) -> str:
    if ":" not in name and name.lower() not in ours:
        raise ValueError(f"choose from {', '.join(ours)}, or name your own as module:name")
    return name if ":" in name else name.lower()


class Restart(Settings):
    """A new fall of the rate. It begins and lasts by shares of the training, and the next may cut it short."""

    at: Fraction
    length: PositiveFloat
    factor: PositiveFloat = 1


class Optimizer(Settings):
    type: str = "adam"
    lr: PositiveFloat = 1e-3
    lr_scale: dict[str, NonNegativeFloat] = {}  # By the name of a model's parameter or child.
    frozen_epochs: dict[str, NonNegativeInt] = {}  # By the same names: how long a part waits before it learns.
    # None leaves these three to the optimizer, and is their default for any other than Adam.
    betas: tuple[Fraction, Fraction] | None = (0.9, 0.999)
    weight_decay: NonNegativeFloat | None = 0
    momentum: Fraction | None = None
    options: dict[str, Any] = {}  # Its other arguments.
    schedule: str = "constant"
    step_size: PositiveInt | None = None  # Epochs between the falls of the step schedule.
    gamma: Annotated[float, Field(gt=0, le=1)] = 0.1
    halve_at: tuple[PositiveInt, ...] = ()  # Epochs.
    # Of a fall: the shares of the training before it begins, and the rate's factor at its end.
    warm_up: Fraction = 0
    hold: Fraction = 0
    final: Fraction = 0
    restarts: tuple[Restart, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _its_own_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not isinstance(name := values.get("type"), str):
            return values
        name = {full: short for short, full in OPTIMIZERS.items()}.get(name, name)
        return ({} if name.lower() == "adam" else {"betas": None, "weight_decay": None}) | values | {"type": name}

    @field_validator("type", "schedule")
    @classmethod
    def _known(cls, name: str, about: ValidationInfo) -> str:
        return _ours_or_a_users(name, OPTIMIZERS if about.field_name == "type" else SCHEDULES)

    @model_validator(mode="after")
    def _all_applies(self) -> Self:
        if self.schedule != "step" and (self.step_size, self.gamma) != (None, 0.1):
            raise ValueError('step_size and gamma belong to schedule = "step"; choose that, or leave them out')
        if self.schedule not in FALLS and (self.warm_up or self.hold or self.final or self.restarts):
            raise ValueError(f"warm_up, hold, final and restarts need one of the schedules {', '.join(FALLS)}")
        if self.schedule == "exponential" and not self.final:
            raise ValueError("an exponential fall never reaches 0; set final, the rate's factor at the end")
        if self.warm_up + self.hold >= 1:
            raise ValueError("warm_up and hold leave no time for the fall; make their sum less than 1")
        return self


class Validate(Settings):
    every: PositiveInt = 1  # Epochs. The last is always validated.
    keep: Literal["last", "best"] = "last"
    metric: str = "psnr"
    fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.1


class Augment(Settings):
    crop: Annotated[float, Field(gt=0, le=1)] = 1  # Each side keeps at least this share of itself.
    trim: Annotated[int, Field(ge=0)] = 0  # And loses up to this many pixels at either end.
    square: bool = False  # Whether a crop is a square, whose side is such a share of the short one.
    flip: bool = False
    turn: bool = False
    brightness: Fraction = 0  # On the input, a factor within 1 ± this.
    saturation: Fraction = 0
    # Those of the two that were written `{ up_to = … }`, until the training pairs have decided how far.
    undecided: tuple[Jitter, ...] = Field(default=(), exclude=True)
    # What a step sees of each crop. With none of these three, all of it.
    resize: Side | None = None
    patch: Side | None = None
    pixels: Annotated[int, Field(ge=1, le=1 << 24)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _up_to(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        tables = {name: table for name in get_args(Jitter) if isinstance(table := values.get(name), dict)}
        limits = {name: table["up_to"] for name, table in tables.items() if [*table] == ["up_to"]}
        return values | limits | {"undecided": [name for name in limits if limits[name]]}

    @model_validator(mode="after")
    def _one_view(self) -> Self:
        if sum(view is not None for view in (self.resize, self.patch, self.pixels)) > 1:
            raise ValueError("use only one of resize, patch and pixels, and set the others to none")
        return self


class Schedule(Settings):
    epochs: PositiveInt = 100
    batch_size: PositiveInt = 8
    optimizer: Optimizer = Optimizer()


class OperatorPhase(Schedule):
    """Phase I of the sequential methods: each operator learns its slider."""

    data: str | None = None  # The name of prepared operator data. Without it, scenes come from the training inputs.
    scenes: Annotated[int, Field(ge=1, le=MAX_SCENES)] = DEFAULT_SCENES
    levels: Annotated[int, Field(ge=2, le=MAX_LEVELS)] = DEFAULT_LEVELS
    augment: Augment = Augment()

    @model_validator(mode="after")
    def _all_applies(self) -> Self:
        if self.augment.undecided:
            raise ValueError("there are no pairs here to decide a jitter; give a number in place of up_to")
        if self.data and (self.scenes, self.levels) != (DEFAULT_SCENES, DEFAULT_LEVELS):
            raise ValueError("named data has its own scenes and levels; leave those out")
        return self


class Recipe(Schedule):
    dataset: str | None = None
    model: dict[str, Any] = {}
    objective: str = "paired"
    algorithm: dict[str, Any] = {}  # The objective's own settings, as its `Algorithm` lists them.
    alternate: bool = False  # Whether a critic learns from the results of the model's new weights, at one more pass.
    critic_steps: PositiveInt = 1  # For each of the model's, where the objective takes it.
    loss: dict[str, NonNegativeFloat] = {"l1": 1}
    augment: Augment = Augment()
    operators: OperatorPhase | None = None
    ema: Annotated[float, Field(gt=0, lt=1)] | None = None
    clip: PositiveFloat | None = None  # The largest norm of each network's gradient.
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    validation: Validate | None = Field(default=None, alias="validate")  # pydantic has a method of that name.
    least_steps: NonNegativeInt = Field(default=0, exclude=True)  # Written in `epochs`, so that a number replaces it.

    @model_validator(mode="before")
    @classmethod
    def _at_least(cls, values: Any) -> Any:
        table = values.get("epochs") if isinstance(values, dict) else None
        is_open = isinstance(table, dict) and table.keys() == {"at_least", "steps"}
        return values | {"epochs": table["at_least"], "least_steps": table["steps"]} if table and is_open else values

    def users_parts(self) -> list[str]:
        """All that it names as module:name."""
        optimizers = [phase.optimizer for phase in (self, self.operators) if phase]
        names = [self.objective, *(term for term, weight in self.loss.items() if weight)]
        names += [name for each in optimizers for name in (each.type, each.schedule)]
        return [name for name in [*names, self.validation.metric if self.validation else ""] if ":" in name]

    def stated(self) -> dict[str, Any]:
        """The settings that differ from the defaults. The data is identified by its fingerprint, not its name."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"dataset"})

    def essentials(self) -> dict[str, Any]:
        """Those that make a difference: a term of weight 0 is no term, and a scale of 1 no scale."""

        def plain(optimizer: Optimizer) -> Optimizer:
            scales = {part: scale for part, scale in optimizer.lr_scale.items() if scale != 1}
            waits = {part: epochs for part, epochs in optimizer.frozen_epochs.items() if epochs}
            halvings = tuple(sorted(optimizer.halve_at))
            return optimizer.model_copy(update={"lr_scale": scales, "frozen_epochs": waits, "halve_at": halvings})

        loss = {term: weight for term, weight in self.loss.items() if weight}
        first = self.operators
        first = first and first.model_copy(update={"data": None, "optimizer": plain(first.optimizer)})
        return self.model_copy(update={"loss": loss, "optimizer": plain(self.optimizer), "operators": first}).stated()
