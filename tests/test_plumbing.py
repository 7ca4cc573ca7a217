from pathlib import Path

import pytest

from benchkit.errors import BenchkitError
from benchkit.records.stored import Stored
from benchkit.storage import exclusive, replacing
from benchkit.threads import WORKERS, map_ahead


def test_reading_ahead_is_bounded_and_ordered():
    started = []
    for index, result in enumerate(map_ahead(lambda item: started.append(item) or item, range(200))):
        assert result == index
        assert len(started) <= index + 2 * WORKERS


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("ne")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_folder_has_one_writer(tmp_path):
    with exclusive(tmp_path / "run"), pytest.raises(BenchkitError, match="another"), exclusive(tmp_path / "run"):
        pass


def test_a_newer_format_is_refused():
    with pytest.raises(BenchkitError, match="upgrade"):
        Stored.parse(b'{"format_version": 4}', Path("record.json"), "")
