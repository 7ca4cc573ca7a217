import unicodedata
from pathlib import Path

import pytest

from benchkit.data.name_lists import known_names
from benchkit.data.pairing import pair_folders
from benchkit.errors import BenchkitError

KNOWN = ["a0532-dscf (1)", "IMG.2", "café", "x, y", "other"]
LISTED = KNOWN[:-1]


def read_names(path, known):
    return known_names(path.read_bytes(), path, known)


def pairs(inputs, targets):
    for folder, names in (("in", inputs), ("out", targets)):
        Path(folder).mkdir()
        for name in names:
            Path(folder, name).touch()
    return [(pair.input.name, pair.target.name) for pair in pair_folders(Path("in"), Path("out"))]


def test_pairs_are_matched_by_name_alone():
    decomposed = unicodedata.normalize("NFD", "é.tif")
    clutter = [".DS_Store", "._a.jpg", "Thumbs.db", "notes.txt"]
    found = pairs(["a.JPG", "B.png", "é.jpg", *clutter], ["b.jpg", "A.png", decomposed])
    assert found == [("a.JPG", "A.png"), ("B.png", "b.jpg"), ("é.jpg", decomposed)]


@pytest.mark.parametrize(
    ("inputs", "targets", "message"),
    [
        (["a.jpg", "b.jpg"], ["a.jpg"], r"in.b\.jpg has no partner in out"),
        (["a.jpg"], ["a.jpg", "b.jpg"], r"out.b\.jpg has no partner in in"),
        (["a.jpg", "photo1.jpg"], ["a.jpg", "photo1-edit.jpg"], r"photo1-edit\.jpg, name them alike"),
        (["a.jpg", "a.png"], ["a.jpg"], "same name"),
        (["Thumbs.db"], ["a.jpg"], "holds no images"),
    ],
)
def test_unclear_pairs_are_refused(inputs, targets, message):
    with pytest.raises(BenchkitError, match=message):
        pairs(inputs, targets)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LISTED),
        "\ufeff" + "\r\n\r\n".join(LISTED) + "\r\n",
        "# test, by hand\r" + "\r".join(f"  {name.upper()}.JPG\t" for name in LISTED),
        "\n".join(rf"C:\photos\{name}.tif" for name in LISTED),
        "\n".join(f"input/{name}.dng" for name in LISTED * 2),
        "\n".join(f'"{name}",,' for name in LISTED) + "\n,,",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(text):
    Path("list.txt").write_bytes(text.encode())
    assert read_names(Path("list.txt"), KNOWN) == set(LISTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"other\nothre\n", "line 2: no pair is named 'othre'; did you mean 'other'"),
        (b"Test images\nother\n", "line 1: no pair is named 'Test images'; remove the line"),
        (b"\n\n", "lists no names"),
        ("other".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_an_unclear_list_is_refused(content, message):
    Path("list.txt").write_bytes(content)
    with pytest.raises(BenchkitError, match=message):
        read_names(Path("list.txt"), KNOWN)


@pytest.mark.parametrize("separator", [" ", ",", ", ", ";", "\t", "|", "/", '","'])
@pytest.mark.parametrize("form", ["{}", "{}.png", "input/{}", "input/{}.png", r"C:\photos\{}.tif"])
def test_several_names_on_a_line_are_refused(form, separator):
    Path("list.txt").write_text("p0\n" + separator.join(form.format(name) for name in ("p1", "x y", "p2")))
    with pytest.raises(BenchkitError, match=r"line 2: .* names several pairs"):
        read_names(Path("list.txt"), ["p0", "p1", "p2", "x y"])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("#1\n#2.png\n# a\n#\n# input/a.png", {"#1", "#2"}),
        ('input/#1.png\n"#2"', {"#1", "#2"}),
        ("input/a.png target/a.png", {"a"}),
    ],
)
def test_only_a_hash_and_a_space_start_a_comment(text, names):
    Path("list.txt").write_text(text)
    assert read_names(Path("list.txt"), ["#1", "#2", "a"]) == names


@pytest.mark.parametrize(("line", "known"), [("#3", "#1"), ("#a", "#1"), ("#input/a.png", "#1"), ("# 3", "# 1")])
def test_what_may_be_a_misspelt_name_is_no_comment(line, known):
    Path("list.txt").write_text(f"{known}\n{line}")
    with pytest.raises(BenchkitError, match="line 2: no pair is named"):
        read_names(Path("list.txt"), [known, "a"])
