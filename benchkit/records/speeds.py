"""What `benchkit speed` records: one model at one resolution."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from benchkit.progress import skipping, without_folders
from benchkit.records.environment import Environment
from benchkit.records.identity import shortened
from benchkit.records.stored import Stored
from benchkit.storage import Fields

FOLDER = "speed"

Outcome = Literal["measured", "out of memory", "out of time", "too large", "not tried"]


class Timing(Fields):
    """Milliseconds: the median, and the quartiles around it."""

    median: float
    low: float
    high: float
    calls: int


class Cost(Fields):
    milliseconds: Timing
    copy_milliseconds: Timing
    megapixels_per_second: float
    ratio_to_copy: float
    peak_bytes: int  # With the weights, the input and the output.
    working_bytes: int  # Beyond them.
    backend: str


class Speed(Stored):
    method: str
    code: str | None = None  # As an evaluation's.
    model: dict[str, Any]
    parameters: int
    width: int
    height: int
    photo: str
    outcome: Outcome
    cost: Cost | None
    environment: Environment
    # The digest of what all models run on: benchkit, its kernels and PyTorch. It changes when speed may, which
    # is more often than results do.
    engine: str = ""
    by_default: bool  # On the backend that a user gets without asking.

    @classmethod
    def from_format_1(cls, content: dict[str, Any]) -> dict[str, Any]:
        if content["cost"]:  # Its peak left out the weights, which were float32.
            content["cost"]["peak_bytes"] += 4 * content["parameters"]
        return content

    @property
    def name(self) -> str:
        code = [shortened(self.code)] if self.code else []
        backend = [] if self.by_default else [f"({self.environment.backend})"]
        return " ".join(
            [
                self.method,
                *code,
                *(without_folders(f"{k}={value}").lower() for k, value in self.model.items()),
                *backend,
            ]
        )

    @property
    def conditions(self) -> tuple[str, str, str]:
        """Timings may be compared only where these are equal."""
        return self.environment.machine, self.photo, self.engine

    @property
    def megapixels(self) -> float:
        return self.width * self.height / 1e6


def architecture(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a model's cost depends on."""
    return {name: value for name, value in sorted(settings.items()) if name not in ("head_gain", "identity_start")}


def read_speeds(runs: Path) -> list[Speed]:
    speeds = []
    for path in sorted(runs.glob(f"{FOLDER}/[!.]*.json")):
        with skipping():
            speeds.append(Speed.read(path, "delete it, and measure it again with `benchkit speed`"))
    return speeds
