import numpy as np
import pytest

from benchkit.reporting.figures import charts
from benchkit.reporting.figures.style import LOOKS, looks
from tests.reporting.records import IMAGES, boards, store, store_speed


def words(figure):
    return [" ".join(text.get_text().split()) for text in (*figure.texts, *figure.axes[0].texts)]


@pytest.mark.parametrize("draw", [charts.draw_gaps, charts.draw_quality_against_time, charts.draw_curves])
def test_every_row_is_named_in_full(draw):
    names = [f"a long name that has its {number} in the middle of many words" for number in range(25)]
    for gain, name in enumerate(names):
        store(name, IMAGES + gain)
        store_speed(name, 1 + gain)
    assert {f"{name} fast" for name in names} <= set(words(draw(*boards())))


def test_what_cannot_be_drawn_is_named():
    store("timed", IMAGES)
    store_speed("timed", 1)
    store("critic", IMAGES - 1, curve={"unpaired": [1, 2]})
    for draw in (charts.draw_quality_against_time, charts.draw_curves):
        assert any(each.startswith("Not shown") and "critic fast" in each for each in words(draw(*boards())))


def test_rows_past_the_last_look_are_still_drawn(monkeypatch):
    monkeypatch.setattr(charts, "LOOKS", 13)
    for gain in range(15):
        store(f"m{gain}", IMAGES + gain)
    gaps, curves = charts.draw_gaps(*boards()), charts.draw_curves(*boards())
    assert len(gaps.axes[0].collections[-1].get_offsets()) == len(curves.axes[0].collections[0].get_segments()) == 15
    assert all("The last 2 rows" in words(figure)[-1] for figure in (gaps, curves))


@pytest.mark.parametrize("spread", [0, 0.1, 2])
def test_points_are_named_directly_and_no_names_overlap(spread):
    for number, (gain, time) in enumerate(np.random.default_rng(0).normal(0, spread, (12, 2))):
        store(f"method {number}", IMAGES + gain)
        store_speed(f"method {number}", np.exp(time))
    store("method 0", IMAGES + 9, label="released", origin="re-scored", ranked=False, configuration="theirs")
    figure = charts.draw_quality_against_time(*boards())
    figure.draw_without_rendering()
    [axes] = figure.axes
    boxes = [text.get_window_extent() for text in axes.texts]
    assert len(boxes) == 13 and all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(axes.bbox.contains(*corner) for box in boxes for corner in box.corners())
    front = [psnr for line in axes.lines if line.get_linestyle() == "--" for psnr in line.get_ydata()]
    assert "method 0 released†" in words(figure) and max(front, default=0) < IMAGES.mean() + 9


def test_no_two_series_look_alike():
    found = looks(["mine:Net"] * (LOOKS - 20) + ["lut3d"] * 20)
    assert len({repr(look) for look in found}) == LOOKS and found[-20] == looks(["lut3d"])[0]
