"""What a picture's code values mean. `encodings` converts between these meanings."""

from typing import Literal

from pydantic import ConfigDict, Field

from benchkit.storage import Fields

Encoding = Literal["srgb", "prophoto", "fivek-xyz", "xyz"]
MAX_STOPS = 10


class InputKind(Fields):
    """What a dataset holds, or what weights expect. Exposure is in stops from a normal photo's."""

    model_config = ConfigDict(extra="forbid")

    encoding: Encoding = "srgb"
    exposure: float = Field(default=0.0, ge=-MAX_STOPS, le=MAX_STOPS)

    def __str__(self) -> str:
        return f"{self.encoding} at {self.exposure:+g} stops" if self.exposure else self.encoding
