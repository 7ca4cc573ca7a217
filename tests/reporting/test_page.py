import shutil
from pathlib import Path

import numpy as np
import pytest

from benchkit.records.runs import Budget
from tests.reporting.records import HOSTILE, store, store_speed


@pytest.fixture
def page(cli, tiny, browser):
    """The report in headless Chromium. Afterwards, it must have asked for nothing and logged no error."""
    cli("run --method auto --dataset tiny")
    for index, name in enumerate(HOSTILE):
        budget = Budget(steps=1, seconds=[200, 9000, 600][index % 3])
        store(name, np.arange(9.0) + 3 * index, parameters=[900, 12_000, 5][index % 3], budget=budget)
        store_speed(name, 1 + index)
    cli("report leaderboard")
    address, events = Path("runs/report/index.html").resolve().as_uri(), []
    photos = address.replace("index.html", "photos.html")
    page = browser.new_page()
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda asked: asked.url.startswith((address, photos, "data:")) or events.append(asked.url))
    page.goto(address)
    yield page
    assert events == []


def test_it_sorts_slides_and_fits(page):
    table = page.locator("#board-1 table")

    def column(name):
        index = table.locator("th").all_inner_texts().index(name)
        return table.locator(f"td:nth-child({index + 1})").all_inner_texts()

    assert column("Method") == [f"{name} fast" for name in reversed(HOSTILE)]
    table.get_by_role("button", name="PSNR").click()
    assert column("PSNR") == ["4.00", "7.00", "10.00", "13.00", "16.00", "19.00", "22.00"]
    table.get_by_role("button", name="Training").click()
    assert list(dict.fromkeys(column("Training"))) == ["200 s", "10 min", "2.5 h"]
    table.get_by_role("button", name="Params").focus()
    for order in (["5", "900", "12,000"], ["12,000", "900", "5"]):
        page.keyboard.press("Enter")
        assert list(dict.fromkeys(column("Params"))) == order
    assert table.locator("th[aria-sort]").evaluate_all("all => all.map(each => each.ariaSort)") == ["descending"]

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.emulate_media(color_scheme="dark")
    ink = page.locator("svg text").first.evaluate("text => getComputedStyle(text).fill")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 24, 28)"
    assert ink in ("rgb(227, 230, 234)", "currentcolor")

    page.locator('a[href="photos.html"]').first.click()
    compare = page.locator(".compare").first

    def clip():
        return compare.locator(".before").evaluate("image => getComputedStyle(image).clipPath")

    compare.get_by_role("slider").press("ArrowRight")
    assert "49%" in clip()
    compare.click(position={"x": 2, "y": 20})
    assert "100%" in clip()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 12

    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_shared_page_holds_no_photo_and_no_local_path(cli, tiny):
    run = cli.json("run --method lut3d --dataset tiny --recipe fast --set epochs=1 --runs elsewhere")["path"]
    cli(f"run --method lut3d --weights {run}/weights.safetensors --set model.tone_mapping=0.1")
    cli("score input --dataset tiny --name theirs")
    cli("run --method auto --dataset tiny")
    shutil.rmtree("input")
    cli("report leaderboard")
    index, photos = Path("runs/report/index.html").read_text("utf-8"), Path("runs/report/photos.html")
    assert "data:image/" not in index and Path.cwd().name not in index
    assert photos.read_text("utf-8").count("data:image/") == 12
    cli("report leaderboard --no-photos")
    assert not photos.exists() and "photos.html" not in Path("runs/report/index.html").read_text("utf-8")
