import errno
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchkit.data.cards import Inputs
from benchkit.data.dataset import open_dataset, prepared_names
from benchkit.data.prepare import staging
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.data.sources import files
from benchkit.storage import file_digest
from tests.data.files import lol, read, tarred, write, zipped

# Dies without any tidying, part of the way through writing the fourth pair.
KILLED = """
import os, pathlib
from benchkit.cli import main
from benchkit.data.prepare import card
card.CORES, write = 1, pathlib.Path.write_bytes
def dying(path, data):
    if path.match("train/target/3.png"):
        write(path, data[:50])
        os.kill(os.getpid(), 9)
    write(path, data)
pathlib.Path.write_bytes = dying
main("prepare lol --from lol.zip".split())
"""


@pytest.fixture
def made(monkeypatch):
    """The names of the pairs that were converted."""
    names, make = [], staging._convert

    def noting(pair, *arguments):
        staged = make(pair, *arguments)
        names.append(pair.name)
        return staged

    monkeypatch.setattr(staging, "_convert", noting)
    return names


def visible(folder):
    return {path: content for path, content in read(folder).items() if path not in (staging.JOURNAL, "manifest.json")}


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
@pytest.mark.slow
def test_a_killed_process_is_resumed(cli, made):
    Path("lol.zip").write_bytes(zipped(lol(train=6, test=2)))
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    assert not prepared_names()
    resumed = cli.json("prepare lol --from lol.zip")
    assert sorted(made) == list("34567")
    unbroken = cli.json("prepare lol --from lol.zip --name unbroken")
    assert resumed["fingerprint"] == unbroken["fingerprint"]
    assert visible(resumed["path"]) == visible(unbroken["path"])


def test_stopping_before_any_write_or_move_changes_nothing(folders, made, monkeypatch):
    for path in sorted(folders[0].iterdir())[3:]:
        path.unlink()
        (folders[1] / path.name).unlink()
    unbroken = prepare_pairs("unbroken", *folders, test_fraction=0.3)
    countdown = iter(())

    def stopping(method):
        def stop_or_go(*arguments, **options):
            if next(countdown, None) == 0:
                raise KeyboardInterrupt
            return method(*arguments, **options)

        return stop_or_go

    for name in ("write_bytes", "write_text", "replace", "rename"):
        monkeypatch.setattr(Path, name, stopping(getattr(Path, name)))
    for steps in itertools.count():
        prepare_pairs("data", *folders, inputs=Inputs(encoding="xyz"), overwrite=True)
        made.clear()
        countdown = itertools.count(steps, -1)
        try:
            prepare_pairs("data", *folders, test_fraction=0.3, overwrite=True)
            break
        except KeyboardInterrupt:
            if Path("home/datasets/data").exists() and Path("home/datasets/.data.partial/old").exists():
                made.clear()  # It had already taken its place, so this is another --overwrite.
            resumed = prepare_pairs("data", *folders, test_fraction=0.3, overwrite=True)
        countdown = iter(())
        assert resumed.manifest.fingerprint == unbroken.manifest.fingerprint
        assert visible(resumed.folder) == visible(unbroken.folder)
        assert sorted(made) == ["p00", "p01", "p02"]
    assert steps > 12


def test_a_full_disk_gets_one_line_and_loses_nothing(cli, made, monkeypatch):
    write(lol(), "given")
    write_bytes = Path.write_bytes

    def until_full(path, data):
        if path.match("train/target/2.png"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
        return write_bytes(path, data)

    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=100))
        assert "has 100 bytes free; make room" in cli.error("prepare lol --from given")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", until_full)
        assert "No space left on device" in cli.error("prepare lol --from given")
    cli("prepare lol --from given")
    assert sorted(made) == list("01234")


def test_only_changed_sources_and_damaged_files_are_done_again(tiny, folders, made):
    first, second, *_ = tiny.manifest.splits["train"]
    (tiny.folder / first.input.path).write_bytes(b"damaged")
    (folders[1] / f"{second.name}.png").write_bytes((folders[1] / f"{second.name}.png").read_bytes())
    assert prepare_pairs("tiny", *folders, test_fraction=0.25) == tiny
    assert sorted(made) == [first.name, second.name]
    assert tiny.read(first.input).shape[0] == 3


def test_overwrite_converts_everything_anew_each_time(cli, tiny, made):
    command = "prepare pairs --name tiny --input input --target target"
    assert "--overwrite" in cli.error(command) and not made  # It has staged copies of all the old files.
    for times in (1, 2):
        cli(f"{command} --overwrite")
        assert len(made) == 12 * times


def test_a_changed_conversion_is_applied_to_everything(tiny, folders, made, monkeypatch):
    monkeypatch.setattr(staging, "_converter", staging._converter.__wrapped__)
    prepare_pairs("tiny", *folders, test_fraction=0.25)
    assert not made
    monkeypatch.setattr(
        staging, "file_digest", lambda path: "edited" * (path.name == "profiles.py") or file_digest(path)
    )
    prepare_pairs("tiny", *folders, test_fraction=0.25)
    assert len(made) == 12


@pytest.mark.parametrize("pack", [None, zipped, tarred])
def test_a_source_that_changes_under_the_same_stamp_is_converted_again(cli, made, monkeypatch, pack):
    monkeypatch.setattr(files, "local_file", lambda path, real=files.local_file: real(path)._replace(stamp=str(path)))
    before = lol()
    for contents in (before, before | {"our485/low/0.png": lol(9)["our485/low/8.png"]}):
        made.clear()
        write({"given": pack(contents)}) if pack else write(contents, "given")
        outcome = cli.attempt("prepare lol --from given")
    assert made == ["0"] and "a different dataset" in outcome.err


def test_pairs_that_an_earlier_attempt_left_are_not_published(cli, folders):
    Path("target/p11.png").write_bytes(b"")
    cli.error("prepare pairs --name data --input input --target target")
    for path in [*Path().glob("*/p00.png"), *Path().glob("*/p11.png")]:
        path.unlink()
    folder = cli.json("prepare pairs --name data --input input --target target")["path"]
    assert len(list(Path(folder).glob("*/*/*.png"))) == 20


def test_a_second_prepare_is_turned_away_while_the_first_works(cli, monkeypatch):
    write(lol(), "given")
    check, second = staging.check_space, []

    def meanwhile(*arguments):
        second.append(cli.error("prepare lol --from given --limit 1"))
        check(*arguments)

    monkeypatch.setattr(staging, "check_space", meanwhile)
    cli("prepare lol --from given")
    assert "another benchkit is writing" in second[0]
    assert open_dataset("lol").manifest.counts() == {"train": 3, "test": 2}
