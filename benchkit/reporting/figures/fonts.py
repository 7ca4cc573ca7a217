"""Installed fonts for the characters that Matplotlib's own lacks."""

from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from benchkit.progress import note

FAMILY = "DejaVu Sans"


def fit_fonts(figure: Figure) -> dict[Any, Any]:
    """Give each text the fonts that it needs, and return the settings to save the figure with."""
    usual = font_manager.get_font(font_manager.findfont(FAMILY)).get_charmap()
    texts = figure.findobj(Text)
    lacking = frozenset(ord(each) for text in texts for each in text.get_text() if each != "\n") - usual.keys()
    if not lacking:
        return {}
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), FAMILY, *_families_for(frozenset(lacking))])
    return {"pdf.fonttype": 3}  # Type 42 cannot hold the outlines of most CJK fonts.


@cache
def _families_for(lacking: frozenset[int]) -> list[str]:
    """The system is asked, as Matplotlib's list of fonts is that of the day on which it was first used."""
    offers = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError, NotImplementedError):
            font = FT2Font(path)
            if font.scalable and (covered := lacking & font.get_charmap().keys()):
                offers.append((covered, font.family_name, path))
    families: list[str] = []
    for covered, family, path in sorted(offers, key=lambda offer: (-len(offer[0]), "Sans" not in offer[1])):
        if covered & lacking or family in families:  # Its other weights too.
            font_manager.fontManager.addfont(path)
            families += [family] * (family not in families)
            lacking -= covered
    if lacking:
        note(f"No installed font has {' '.join(map(chr, sorted(lacking)[:8]))}, so figures show boxes; install one.")
    return families
