"""A clip from file to file. Decoding, the model and encoding each have a thread, and hold a few frames."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from torch import Tensor

from benchkit.deploy.video.colours import plane_matrices
from benchkit.deploy.video.editing import Editor, Turn
from benchkit.deploy.video.reading import Step, open_clip, planar_format, planes_of
from benchkit.deploy.video.writing import writing_like
from benchkit.imaging.colours import Colours
from benchkit.ops.planes import planes_to_rgb, rgb_to_planes
from benchkit.progress import note, printable, track
from benchkit.threads import map_ahead


def enhance_clip(
    source: Path, output: Path, make_editor: Callable[[Colours, Turn], Editor], quality: int, strip: bool
) -> list[Tensor]:
    """Returns the middle frame before and after: upright sRGB, (3, H, W)."""
    with open_clip(source) as clip, writing_like(clip, output, quality, strip) as write:
        bits = planar_format(clip.first.format).components[0].bits
        (decoding, coding), editor = plane_matrices(clip.tags, bits), make_editor(clip.colours, clip.turn)
        length, count, middle = clip.length, 0, []

        def edit(step: Step) -> Step:
            nonlocal count, middle
            if frame := step.frame:
                planes = planes_of(frame)
                after = editor(before := planes_to_rgb(planes, decoding), frame.time)
                rgb_to_planes(after, coding, bits, planes)
                if editor.unsteady and not count:
                    note(f"This model {editor.unsteady}, so {source} is enhanced frame by frame and may flicker.")
                count, middle = count + 1, [before, after] if count <= (length or 0) // 2 else middle
            return step

        with (
            closing(map_ahead(edit, clip.steps, 1)) as edited,
            closing(map_ahead(write, edited, 1)) as written,
        ):
            for _ in track(filter(None, written), printable(source.name), length):
                pass
    return [clip.turn.upright(editor.shown(each))[0] for each in middle]
