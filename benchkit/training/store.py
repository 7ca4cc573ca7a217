"""Pictures that are decoded once, and kept as integers in one block: on the device, in memory or in a mapped file."""

import mmap
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import torch
from torch import Tensor

from benchkit.data.stored_pictures import File
from benchkit.progress import note, track
from benchkit.storage import home
from benchkit.threads import map_ahead

SHARE = 1 / 2  # Of what is free. The rest is for the training itself, and for others.
BYTES_BETWEEN_LOOKS = 1 << 26
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By controller, for cgroups 2 and 1: the limit, the use, and the statistic of page cache that would make way.
_ACCOUNTS = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_memory() -> int:
    """A container or a cluster's job has limits of its own, on its cgroup or on any above that."""
    rooms = [psutil.virtual_memory().available]
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        for group in (Path(path), *Path(path).parents) if controller in _ACCOUNTS else ():
            folder, (limit, use, cache) = CGROUPS / controller / group.relative_to("/"), _ACCOUNTS[controller]
            with suppress(OSError, ValueError):  # It has no such file, or the limit "max".
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                used = int((folder / use).read_text()) - int(statistics.get(cache, 0))
                rooms.append(int((folder / limit).read_text()) - used)
    return max(0, min(rooms))


def free_on(device: torch.device) -> int:
    """Other accelerators share the machine's memory."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else free_memory()


def free_on_disk() -> int:
    return shutil.disk_usage(home()).free if home().is_dir() else 0


def _block(pieces: Iterable[memoryview]) -> Tensor:
    """The bytes of as many as there is room for. The file is not in /tmp, which is often memory, and has no name."""
    kept, size, file, next_look = bytearray(), 0, None, 0
    with ExitStack() as stack:
        for piece in pieces:
            if size >= next_look:  # Again and again, as the other jobs of a sweep are filling theirs.
                in_memory = 0 if file else SHARE * (free_memory() + size)
                on_disk, next_look = SHARE * (free_on_disk() + size - len(kept)), size + BYTES_BETWEEN_LOOKS
            if not file and size + len(piece) <= in_memory:
                kept += piece
            elif size + len(piece) > on_disk:
                break
            else:
                try:
                    file = file or stack.enter_context(tempfile.TemporaryFile(buffering=0, dir=home()))
                    for part in (memoryview(kept), piece):
                        while part:
                            part = part[file.write(part) :]
                except OSError:  # The disk is read-only, or has filled up since.
                    break
                kept = bytearray()
            size += len(piece)
        if not size:
            return torch.empty(0, dtype=torch.uint8)
        return torch.frombuffer(mmap.mmap(file.fileno(), size) if file and not kept else kept, dtype=torch.uint8)


class Store:
    """Gives each file's (3, H, W) code values. Those that it does not hold are decoded at every call."""

    def __init__(self, decode: Callable[[File], Tensor], files: Iterable[File], device: torch.device) -> None:
        self.decode, self.device = decode, device
        self.files = {file.path: file for file in files}
        self.pictures: dict[str, Tensor] = {}
        self.is_filled = False

    def __call__(self, file: File) -> Tensor:
        return self.pictures[file.path] if file.path in self.pictures else self.decode(file)

    @property
    def is_whole(self) -> bool:
        return len(self.pictures) == len(self.files)

    def empty(self) -> None:
        self.pictures, self.is_filled = {}, False

    def fill(self) -> None:
        if self.is_filled:
            return
        kinds: list[tuple[torch.dtype, torch.Size, int]] = []

        def as_bytes(file: File) -> tuple[Tensor, memoryview]:
            picture = self.decode(file)
            planes = picture.numpy().tobytes()
            return picture, memoryview(planes + bytes(len(planes) % 2))  # So that 16-bit samples are aligned.

        def pieces(decoded: Iterable[tuple[Tensor, memoryview]]) -> Iterator[memoryview]:
            for picture, piece in track(decoded, "Decoding", len(self.files)):
                kinds.append((picture.dtype, picture.shape, len(piece)))
                yield piece

        with closing(map_ahead(as_bytes, self.files.values())) as decoded:
            block = _block(pieces(decoded))
        if len(kinds) == len(self.files) and sum(size for *_, size in kinds) == len(block):
            with suppress(torch.OutOfMemoryError):  # Another job took the room.
                block = block.to(self.device) if len(block) <= SHARE * free_on(self.device) else block
        start = 0
        for path, (dtype, shape, size) in zip(self.files, kinds, strict=False):
            if start + size <= len(block):
                self.pictures[path] = block[start : start + size].view(dtype)[: shape.numel()].view(shape)
            start += size
        self.is_filled = True
        if not self.is_whole:
            note(
                f"Memory and the disk of {home()} have room for {len(self.pictures)} of {len(self.files)} pictures, "
                "so the others are decoded in every epoch."
            )
