import pytest

from benchkit.reporting.figures import charts
from benchkit.reporting.figures.style import LOOKS, looks
from tests.reporting.records import IMAGES, boards, store, store_speed


def words(figure):
    return [" ".join(text.get_text().split()) for text in figure.texts]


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
        assert words(draw(*boards()))[-1].startswith("Not shown") and "critic fast" in words(draw(*boards()))[-1]


def test_rows_past_the_last_look_are_still_drawn(monkeypatch):
    monkeypatch.setattr(charts, "LOOKS", 13)
    for gain in range(15):
        store(f"m{gain}", IMAGES + gain)
    gaps, curves = charts.draw_gaps(*boards()), charts.draw_curves(*boards())
    assert len(gaps.axes[0].collections[-1].get_offsets()) == len(curves.axes[0].collections[0].get_segments()) == 15
    assert all("The last 2 rows" in words(figure)[-1] for figure in (gaps, curves))


def test_no_two_series_look_alike():
    found = looks(["mine:Net"] * (LOOKS - 20) + ["lut3d"] * 20)
    assert len({repr(look) for look in found}) == LOOKS and found[-20] == looks(["lut3d"])[0]
