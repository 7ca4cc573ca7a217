"""A training's traces as TensorBoard's event files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchkit.errors import BenchkitError


class EventFiles:
    def __init__(self, run: Path, wanted: bool) -> None:
        self.folder, self.written = run / "tensorboard", dict[str, int]()
        self.open: Any = None
        self.writer: Any = None
        if wanted:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                raise BenchkitError("--log tensorboard needs its extra; pip install '.[tensorboard]'") from None
            self.open = SummaryWriter

    def write(self, traces: Mapping[str, Mapping[int, float]]) -> None:
        """Those that it has not yet. A resumed run writes all again, in place of what the earlier files hold."""
        if self.open:
            self.writer = self.writer or self.open(self.folder, purge_step=0)
            for tag, values in traces.items():
                for epoch, value in [*values.items()][self.written.get(tag, 0) :]:
                    self.writer.add_scalar(tag, value, epoch)
                self.written[tag] = len(values)
            self.writer.flush()

    def close(self) -> None:
        if self.writer:
            self.writer.close()
