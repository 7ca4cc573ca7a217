"""What FiveK's and HDR+'s originals share on their way to a pair: a brief stay on disk, framing and scaling."""

from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator
from torch import Tensor

from benchkit.data.alignment import frame_like, misalignment, resize, scaled
from benchkit.data.dataset import Kept
from benchkit.data.sources.downloads import check_download_space
from benchkit.data.sources.files import SourceFile
from benchkit.data.sources.listings import Remote
from benchkit.data.sources.pairs import ConvertedPair, PendingPair, UnfitPair, discarding
from benchkit.data.sources.request import SourceRequest
from benchkit.data.stored_pictures import Converted
from benchkit.download.files import cache_path, download
from benchkit.progress import format_bytes, note
from benchkit.storage import digest

SHORT_SIDE = 480
# Low guesses at a stored pair, so that the check of free space refuses only what cannot fit.
PAIR_BYTES = {"480p": 10**6, "full": 30 * 10**6}
DECODERS = {package: version(package) for package in ("rawpy", "pyvips")}  # Another release may render otherwise.

Size = Annotated[Literal["480p", "full"], BeforeValidator(lambda size: "480p" if size == SHORT_SIDE else size)]
Render = Callable[[Mapping[str, SourceFile]], dict[Kept, Converted]]


def fitted(before: Tensor, after: Tensor, size: str) -> tuple[Tensor, Tensor]:
    """Both pictures in the frame of `after`, at its full size or with a short side of 480."""
    shape = after.shape[1:]
    wanted = scaled(shape, SHORT_SIDE / min(shape) if size == "480p" else 1)
    before, after = resize(frame_like(before, after), wanted), resize(after, wanted)
    if fault := misalignment(before, after):
        raise UnfitPair(f"no turn or centred crop of the input fits the target: {fault}")
    return before, after


def state_originals(request: SourceRequest, size: float) -> None:
    """Of the originals that are to be downloaded."""
    fate = "kept" if request.keep_originals else "each deleted once it is converted"
    note(f"The originals come to about {format_bytes(round(size))}, {fate}")
    if request.keep_originals:
        check_download_space(request, request.card.downloads[0].url, round(size))


def pending_rendering(
    request: SourceRequest,
    name: str,
    split: str,
    originals: Mapping[str, SourceFile],
    render: Render,
    settings: dict[str, Any],
) -> PendingPair:
    """Downloads wait in the scratch folder and are then deleted, unless they are to be kept or already were."""
    remotes = {part: file.content for part, file in originals.items() if isinstance(file.content, Remote)}
    passing = {part: request.scratch / digest(remote.url) for part, remote in remotes.items()}

    def convert() -> ConvertedPair:
        local = dict(originals)
        for part, remote in remotes.items():
            kept = cache_path(remote.url)
            path = kept if request.keep_originals or kept.exists() else passing[part]
            local[part] = originals[part]._replace(content=download(remote.url, path, remote.checksum))
        with discarding(originals.values()):
            pictures = render(local)
        digests = {"/".join(file.path.parts[-2:]): digest(file.read()) for file in local.values()}
        return ConvertedPair(pictures, {"originals": digests})

    identity, size = [settings, [file.stamp for file in originals.values()]], PAIR_BYTES[settings["size"]]
    return PendingPair(name, split, identity, convert, size, [*originals.values()], leftovers=[*passing.values()])
