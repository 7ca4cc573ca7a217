"""A clip from file to file. Decoding, the model and encoding each have a thread, and hold a few frames."""

from collections.abc import Callable
from contextlib import closing
from itertools import count
from pathlib import Path

from torch import Tensor

from benchkit.deploy.video.colours import coding_of
from benchkit.deploy.video.editing import Editor, Turn
from benchkit.deploy.video.reading import Step, open_clip, planar_format, planes_of
from benchkit.deploy.video.writing import writing_like
from benchkit.imaging.colours import Colours
from benchkit.ops.planes import Coding
from benchkit.progress import note, printable, track
from benchkit.threads import map_ahead


def enhance_clip(
    source: Path, output: Path, make_editor: Callable[[Coding, Colours, Turn], Editor], quality: int, strip: bool
) -> list[Tensor]:
    """Returns the middle frame before and after: upright sRGB, (3, H, W)."""
    with open_clip(source) as clip, writing_like(clip, output, quality, strip) as write:
        coding = coding_of(clip.tags, planar_format(clip.first.format).components[0].bits)
        editor, length, numbers = make_editor(coding, clip.colours, clip.turn), clip.length, count()
        middle: list[Tensor] = []

        def edit(step: Step) -> Step:
            if step.frame:
                planes, number = planes_of(step.frame), next(numbers)
                before = editor.picture(planes) if number in (0, (length or 0) // 2) else None  # The length may be out.
                editor(planes, step.frame.time)
                if before is not None:
                    middle[:] = before, editor.picture(planes)
                if editor.unsteady and not number:
                    note(f"This model {editor.unsteady}, so {source} is enhanced frame by frame and may flicker.")
            return step

        with closing(map_ahead(edit, clip.steps, 1)) as edited, closing(map_ahead(write, edited, 1)) as written:
            for _ in track(filter(None, written), printable(source.name), length):
                pass
    return middle
