import ast
from pathlib import Path

import pytest

import benchkit
from benchkit.errors import BenchkitError
from benchkit.records.stored import Stored
from benchkit.storage import exclusive, replacing
from benchkit.threads import WORKERS, map_ahead

LAYERS = ["cli", "reporting", "experiments", "training", "metrics", "data", "models", "imaging", "ops"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    imported = {
        node.module.split(".")[1]
        for path in (Path(benchkit.__file__).parent / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("benchkit.")
    }
    assert not imported & set(LAYERS[: LAYERS.index(layer)])
    assert layer != "ops" or imported == {"ops"}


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
        Stored.parse('{"format_version": 2}', Path("record.json"), "")
