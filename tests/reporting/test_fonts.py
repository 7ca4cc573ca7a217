import warnings
from pathlib import Path

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure

from benchkit.reporting.figures.style import render


def write_font(path, character):
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    pen.lineTo((400, 800))
    pen.lineTo((800, 0))
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "only"], pen.glyph())
    builder.setupGlyphOrder([*glyphs])
    builder.setupCharacterMap({ord(character): "only"})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (900, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Only One", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)


def test_an_installed_font_serves_characters_that_ours_lacks(monkeypatch):
    write_font(path := str(Path("one.ttf").resolve()), "写")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [path])
    monkeypatch.setattr(font_manager.fontManager, "ttflist", font_manager.fontManager.ttflist.copy())
    figure = Figure()
    figure.suptitle("A 写")
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # Matplotlib warns of each box that it draws.
        assert render(figure, "png") and render(figure, "pdf")
