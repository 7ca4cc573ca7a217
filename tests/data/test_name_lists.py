import random
import time
import tracemalloc

import pytest

from benchkit.data.name_lists import MAX_BYTES, known_names
from benchkit.errors import BenchkitError

KNOWN = ["a0532-dscf (1)", "IMG.2", "café", "x, y", "trip/a", "p07", "v1.05", "8", "008"]


@pytest.mark.parametrize(
    ("line", "name"),
    [("p7", "p07"), ("in/P0007.bmp", "p07"), ("8", "8"), ("008", "008"), (r"C:\in\trip\a.png", "trip/a")],
)
def test_numbers_are_numbers_and_subfolders_count(line, name):
    assert known_names(line.encode(), "list", KNOWN) == {name}


@pytest.mark.parametrize("line", ["08", "p70", "v1.5", "a", "p07 in/trip/a", "in/p07.png in/trip/a.png"])
def test_a_near_miss_is_refused(line):
    with pytest.raises(BenchkitError, match="line 1"):
        known_names(line.encode(), "list", KNOWN)


def test_seeded_damage_gives_known_names_or_one_line():
    sound = b"# test\r\n" + "\r\n".join(f"in/{n}.png" for n in KNOWN).encode()
    draw, refused = random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(sound[: draw.choice([len(sound), draw.randrange(1, len(sound))])])
        for _ in range(draw.randrange(3)):
            damaged[draw.randrange(len(damaged))] = draw.randrange(256)
        try:
            assert known_names(bytes(damaged), "list", KNOWN) <= {*KNOWN}
        except BenchkitError as error:
            refused += 1
            assert str(error).startswith("list") and "; " in str(error) and len(str(error).splitlines()) == 1
    assert 500 < refused < 1000


@pytest.mark.parametrize(
    ("unit", "count", "message"),
    [
        (b"p07 ", 10**6, "line 1 is too long"),
        (b"q " * 41 + b"\n", 40_000, "line 1 is too long"),
        (b"q " * 40 + b"\n", 40_000, "line 1: no pair is named"),
        (b"\0", 4 * 10**6, "line 1 is damaged"),
        (b"\n", MAX_BYTES + 1, "too large for a list"),
    ],
    ids=range(5),
)
def test_a_monstrous_list_is_refused_quickly_and_in_little_memory(unit, count, message):
    data, started = unit * count, time.process_time()
    tracemalloc.start()
    try:
        with pytest.raises(BenchkitError, match=message):
            known_names(data, "list", KNOWN)
        assert tracemalloc.get_traced_memory()[1] < 50e6 and time.process_time() - started < 2
    finally:
        tracemalloc.stop()


def test_a_second_column_is_named_as_the_cause():
    with pytest.raises(BenchkitError, match="only one column"):
        known_names(b"p07,sunset", "list", KNOWN)
