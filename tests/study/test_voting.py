import io
import re
import socket
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import requests
from PIL import Image

from benchkit.study.design import open_study
from benchkit.study.server import make_app
from benchkit.study.votes import VOTES_FILE, Votes


@pytest.fixture
def app(folder):
    return make_app(folder, open_study(folder))


@pytest.fixture
def link(folder):
    return f"/{open_study(folder).secret}/"


def screen_of(page):
    found = re.search(r'action="(\w+)"', page.text)
    return found and found[1]


def told_by(content):
    """The numbers of a test picture's photo and of itself."""
    return Image.open(io.BytesIO(content)).getpixel((0, 0))[:2]


def test_nothing_but_its_pixels_tells_a_result(folder, app, link):
    orders, firsts, addresses, headers = Counter(), Counter(), set(), set()
    for _ in range(120):
        page = (client := app.test_client()).get(link)
        assert not any(word in page.text for word in ["secret", "poll", *(r.label for r in open_study(folder).rows)])
        own = [link + address for address in re.findall(r'src="(.+?)"', page.text)]
        answers = [*map(client.get, own)]
        photos, pictures = zip(*(told_by(answer.data) for answer in answers), strict=True)
        assert len({*photos}) == len({len(answer.data) for answer in answers}) == 1 and addresses.isdisjoint(own)
        orders[pictures] += 1
        firsts[photos[0]] += 1
        addresses |= {*own}
        headers |= {str(answer.headers) for answer in answers}
    assert len(orders) == 6 and len(firsts) == 4 and all(order[0] == 0 for order in orders) and len(headers) == 1


def test_bad_votes_and_links_are_refused(folder, app, link):
    mine, theirs = app.test_client(), app.test_client()
    own, other = (link + screen_of(client.get(link)) for client in (mine, theirs))
    for address in ("/", "/wrong/", f"{link[:-2]}/", "/é/", f"{link}study.json", f"{link}{VOTES_FILE}", f"{other}/1"):
        assert mine.get(address).status_code in (404, 405), address
    assert mine.get(f"{own}/4").status_code == mine.get(f"{link}pictures/0-1.png").status_code == 404
    for address in (other, f"{link}0", own.replace(link, "/wrong/")):
        assert mine.post(address, data={"place": 1}).status_code == 404
    assert {mine.post(own, data={"place": place}).status_code for place in (0, 4, -1, "a", "")} == {400}
    assert not Votes(folder).all()
    assert [mine.post(own, data={"place": place}).status_code for place in (2, 2, 1)] == [204, 409, 409]
    assert [screen.place for screen in Votes(folder).all()] == [2]


def test_nothing_that_a_browser_sends_is_stored(folder, app, link):
    (client := app.test_client()).set_cookie("participant", "personal", path=link)
    client.post(link + screen_of(client.get(link, headers={"User-Agent": "personal"})), data={"place": 1})
    stored = "".join(sqlite3.connect(folder / VOTES_FILE).iterdump())
    assert len(Votes(folder).all()) == 1 and "personal" not in stored and "127.0.0.1" not in stored


def test_a_fault_names_no_file_to_the_browser(folder, app, link):
    screen = screen_of((client := app.test_client()).get(link))
    for path in folder.glob("pictures/*.png"):
        path.write_bytes(b"edited")
    answer = client.get(f"{link}{screen}/1")
    assert answer.status_code == 500 and ".png" not in answer.text


def test_what_cannot_be_served_gets_one_line(folder, cli):
    assert "did you mean 'poll'" in cli.error("study serve pol", status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --host or --port" in cli.error("study serve poll --port", taken.getsockname()[1])
    (folder / VOTES_FILE).unlink()
    assert "restore it" in cli.error("study serve poll") and not (folder / VOTES_FILE).exists()
    (folder / "pictures/3-3.png").write_bytes(b"edited")
    assert "3-3.png is damaged" in cli.error("study serve poll")


@pytest.mark.slow
def test_twenty_at_once_who_send_each_vote_twice(folder, serve):
    link = serve()
    assert link.startswith("http://127.0.0.1:")

    def take_part(number):
        (session := requests.Session()).trust_env = False
        while screen := screen_of(session.get(link)):
            told = [told_by(session.get(f"{link}{screen}/{place}").content)[1] for place in range(4)]
            vote = {"place": told.index(1 + number % 3)}
            with ThreadPoolExecutor(2) as twice:
                answers = twice.map(session.post, [link + screen] * 2, [vote] * 2)
            assert sorted(answer.status_code for answer in answers) == [204, 409]

    with ThreadPoolExecutor(20) as people:
        [*people.map(take_part, range(20))]
    votes = Votes(folder).all()
    assert len({(vote.participant, vote.photo) for vote in votes}) == 80
    assert Counter(vote.rows[vote.place - 1] for vote in votes) == {0: 28, 1: 28, 2: 24}


@pytest.mark.slow
def test_two_finish_in_chromium_by_keyboard_and_on_a_phone(folder, serve, browser):
    link, errors = serve(), []
    desk, phone = browser.new_page(), browser.new_page(viewport={"width": 375, "height": 660}, has_touch=True)

    def at(page, number):
        page.on("pageerror", lambda error: errors.append(error))
        page.get_by_text(f"Photo {number} of 4").wait_for()
        page.locator("form.loaded").wait_for()
        return page.locator("form").get_attribute("action")

    desk.goto(link)
    for number in range(1, 5):
        screen = at(desk, number)
        if number == 3:
            assert serve(urlsplit(link).port) == link
            desk.reload()
            assert at(desk, number) == screen
        for key in ("1", "e", "ArrowRight", "Enter", "ArrowRight"):
            desk.keyboard.press(key)
        if number == 2:  # Enter still votes after the mouse has moved the focus.
            desk.get_by_alt_text("Result 1").click()
            desk.keyboard.press("Escape")
        desk.keyboard.press("Enter")
    phone.goto(link)
    for number in range(1, 5):
        at(phone, number)
        assert phone.evaluate("document.documentElement.scrollWidth") == 375
        phone.get_by_alt_text("Result 1").tap()
        for button in ("Next picture", "Zoom", "Choose this", "Vote"):
            phone.get_by_role("button", name=button).tap()
    for page in (desk, phone):
        page.get_by_text("Thank you").wait_for()
    assert [vote.place for vote in Votes(folder).all()] == [3] * 4 + [2] * 4
    desk.get_by_role("button", name="another person").click()
    at(desk, 1)
    assert desk.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(118, 118, 118)" and not errors
