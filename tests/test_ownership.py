"""No command replaces or deletes a file that it did not write, under any flags."""

import ast
import random
import shutil
from pathlib import Path

import pytest

import benchkit
from benchkit import ownership
from benchkit.errors import BenchkitError
from benchkit.imaging.files import read_image, to_vips
from benchkit.ownership import Ledger, replacing_folder
from tests.reporting.records import store_speed

TRAIN = "run --method lut3d --dataset tiny --recipe fast --set model.adaptive=no --set model.size=3 --set epochs="
AUTO = "run --method auto --dataset tiny"
# Each command, what must come before it, and the flags that might tempt it.
COMMANDS = {
    "prepare pairs --name more --input input --target target": ([], ["--overwrite", "--overwrite --test-fraction 0.5"]),
    "prepare unpaired --name more --input input --target target": ([], ["--overwrite"]),
    "prepare operators --dataset tiny --scenes 2 --levels 2 --write-images export": ([], ["--overwrite"]),
    "prepare lol --from release": ([], ["--overwrite"]),
    f"{TRAIN}1 --save-outputs": ([], []),
    "score input --dataset tiny --name theirs": ([], []),
    "audit twice": (["prepare pairs --name twice --input input --target upturned"], []),
    "report leaderboard --out paper": ([AUTO], ["--no-photos"]),
    "report table --row auto --out paper/table.tex": ([f"{AUTO} --name auto"], []),
    "report compare --row auto --out paper/compare.pdf": ([f"{AUTO} --name auto"], []),
    "study create poll --row auto --row auto=again": ([f"{AUTO} --name auto"], []),
    "report curves --out paper": ([f"{TRAIN}1"], []),
    "report speed --out paper": ([], []),
    "report gallery --out paper": ([AUTO], []),
    "report luts --out paper": ([f"{TRAIN}1"], []),
    "report ablation --out paper": ([f"{TRAIN}1", f"{TRAIN}2"], []),
    "enhance input --method auto --compare --out pics": ([], ["--overwrite", "--overwrite --strength 0.5"]),
    "export cube --method auto --image photo.png --tolerance 99 --out looks/a.cube": ([], ["--overwrite"]),
    "export onnx --method identity --out models/a.onnx": ([], ["--overwrite"]),
}


def files():
    return {path for path in Path().rglob("*") if path.is_file() and not path.name.endswith(".lock")}


def plant(paths):
    planted = {path: f'{{"mine": "{path.as_posix()}"}}'.encode() for path in paths}
    for path, content in planted.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return planted


def remove(paths):
    for path in paths:
        path.unlink()
    for folder in sorted(Path().rglob("*/"), reverse=True):
        if not any(folder.iterdir()):
            folder.rmdir()


@pytest.fixture
def sources(tiny):
    shutil.copy(min(Path("input").iterdir()), "photo.png")
    Path("upturned").mkdir()
    for index, path in enumerate(sorted(Path("target").iterdir())):
        to_vips(read_image(path)).rot180().pngsave(f"upturned/{path.name}")
        for role, side in {"input": "low", "target": "high"}.items():
            (folder := Path("release", "our485" if index else "eval15", side)).mkdir(parents=True, exist_ok=True)
            shutil.copy(Path(role, path.name), folder)
    store_speed("auto", 1)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: "-".join(command.split()[:2]))
def test_foreign_files_in_the_destination_stay(cli, sources, command):
    needed, flags = COMMANDS[command]
    for each in needed:
        cli(each)
    before, rng = files(), random.Random(0)
    cli.attempt(command)
    # Only hidden bookkeeping and caches are in places that are ours by their name.
    made = sorted(path for path in files() - before if "cache" not in path.parts and not path.name.startswith("."))
    assert made
    notes = {path.with_name("NOTES.txt") for path in made}

    def attempt_all():
        for flag in flags or [""]:
            cli.attempt(f"{command} {flag}")

    edited = rng.sample(made, 1) + [path for path in made if path.name == "metadata.jsonl"]
    planted = plant(notes) | plant(edited)  # Beside what it wrote, and as an edit of it.
    attempt_all()
    assert {*planted.values()} <= {path.read_bytes() for path in files() - before}
    assert all(path.read_bytes() == planted[path] for path in notes)

    for chosen in (made, rng.sample(made, 1)):  # Under its names, before it has ever run.
        remove(files() - before)
        planted = plant(chosen)
        attempt_all()
        assert {path: path.read_bytes() for path in planted} == planted


def test_a_users_folder_in_a_datasets_place_is_never_called_damaged(cli, folders):
    plant([Path("home/datasets/mine/manifest.json")])
    line = cli.error("prepare pairs --name mine --input input --target target")
    assert "did not prepare" in line and "--overwrite" not in line


def test_links_stay_links(cli, tiny):
    tiny.folder.rename("elsewhere")
    tiny.folder.symlink_to(Path("elsewhere").resolve())
    cli("prepare pairs --name tiny --input input --target target --test-fraction 0.5 --overwrite")
    assert tiny.folder.is_symlink() and len([*Path("elsewhere/test/input").iterdir()]) == 6

    Path("real.toml").write_text("[[runs]]\nmethod = 'identity'\ndataset = 'tiny'")
    Path("gate.toml").symlink_to("real.toml")
    cli("check --baseline gate.toml --update")
    assert Path("gate.toml").is_symlink() and "expected" in Path("real.toml").read_text()


def test_saving_weights_replaces_only_our_own():
    model, path = benchkit.load("lut3d", luts=1), Path("model.safetensors")
    for _ in range(2):
        benchkit.save(model, path, "lut3d", luts=1)
    planted = plant([path])
    with pytest.raises(BenchkitError, match="in the way"):
        benchkit.save(model, path, "lut3d", luts=1)
    assert path.read_bytes() == planted[path]


def test_nothing_is_written_if_anything_is_in_the_way():
    plant([Path("out/b")])
    with pytest.raises(BenchkitError, match="out/b is in the way"):
        Ledger().write({Path("out/a"): "1", Path("out/b"): "2"})
    assert not Path("out/a").exists()


def test_what_was_written_stays_ours_when_its_folder_moves():
    Ledger().write({Path("out/a"): "1"})
    Path("out").rename("moved")
    Ledger().write({Path("moved/a"): "2"})
    assert Path("moved/a").read_text() == "2"


def test_an_interrupted_exchange_of_folders_loses_nothing(monkeypatch):
    planted = plant([Path("data/NOTES.txt")])
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(ownership, "_hand_over", lambda *_: 1 / 0)
        with replacing_folder(Path("data"), lambda _: {}) as new:
            (new / "first").touch()
    with replacing_folder(Path("data"), lambda _: {}):
        pass
    assert Path("data/NOTES.txt").read_bytes() == planted[Path("data/NOTES.txt")]


def test_only_these_modules_write_or_delete_without_asking():
    """Each works within a folder of its own, or has checked. Any other goes through `ownership`."""
    raw = {"write_file", "replacing", "write_text", "write_bytes", "unlink", "rmtree", "copyfile"}
    root = Path(benchkit.__file__).parent
    writers = {
        path.relative_to(root).with_suffix("").as_posix()
        for path in root.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in raw
    }
    assert writers <= {
        *("ownership", "storage"),
        *("records/stored", "models/weights", "training/state", "experiments/trainings"),  # Known by their content.
        *("data/stored_pictures", "data/operators", "data/prepare/operators"),  # Into a folder in the making.
        *("data/prepare/staging", "data/prepare/writing"),
        *("download/files", "data/sources/hdrplus", "imaging/matrices", "ops/cuda/compiler"),  # Caches.
        *("experiments/speed", "experiments/speed_trial"),  # Temporary files.
        *("records/naming", "records/removal"),  # A run's files, known by their content or the ledger.
        "experiments/check",  # `--update` edits the baseline that it was given.
    }
