"""Finding the ImageNet networks that torchvision publishes, which metrics, losses and methods build on."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchkit.download.files import cache_path, fetch
from benchkit.errors import BenchkitError
from benchkit.models.checkpoints import read_tensors
from benchkit.records.stored import damaged
from benchkit.storage import file_digest


class Pretrained(NamedTuple):
    name: str
    file: str  # As torchvision names it.
    sha256: str
    variable: str  # Of the environment, which may name a user's own file.

    @property
    def url(self) -> str:
        return f"https://download.pytorch.org/models/{self.file}"

    @property
    def remedy(self) -> str:
        return f"set {self.variable} to torchvision's ImageNet {self.name}"

    def find(self, download: bool = True) -> Path:
        """The user's file, else a copy in our cache or in PyTorch's, else a new download."""
        if named := os.environ.get(self.variable):
            return Path(named).expanduser()
        for known in (cache_path(self.url), Path(torch.hub.get_dir(), "checkpoints", self.file)):
            if known.is_file():
                return known
        if not download:
            raise BenchkitError(f"its {self.name} backbone is not on this machine; `benchkit run` downloads it")
        return fetch(self.url, self.sha256)

    def read(self, path: Path) -> Mapping[str, Any]:
        if path.name == self.file and path.is_file() and file_digest(path) != self.sha256:
            raise damaged(path, "delete it, and it is downloaded again")
        return read_tensors(path, self.remedy)
