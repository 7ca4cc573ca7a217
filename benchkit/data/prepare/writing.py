"""From converted pictures to a finished dataset: its split, its indexes and its manifest."""

import json
from collections.abc import Sequence
from pathlib import Path

from benchkit.data.dataset import (
    MANIFEST,
    Dataset,
    Manifest,
    Pair,
    choose_names,
    metadata_rows,
    open_dataset,
    stored_files,
)
from benchkit.data.prepare.staging import JOURNAL, Stage, StagedPair, in_split
from benchkit.data.sources.pairs import PendingPair
from benchkit.data.stored_pictures import File, common_encoding
from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import InputKind
from benchkit.storage import name_key

METADATA = "metadata.jsonl"

Done = Sequence[tuple[PendingPair, StagedPair]]


def input_kind(done: Done, exposure: float) -> InputKind:
    inputs = [(staged.files["input"], staged.encoding) for _, staged in done if "input" in staged.files]
    names = [Path(Path(file.path).name) for file, _ in inputs]
    return InputKind(encoding=common_encoding(names, [encoding for _, encoding in inputs]), exposure=exposure)


def split_pairs(stage: Stage, done: Done, test_fraction: float = 0) -> dict[str, list[Pair]]:
    """The pairs by split, once `test_fraction` of the training pairs has been moved to the test split."""
    splits: dict[str, list[Pair]] = {"train": [], "test": []}
    for pair, staged in done:
        sides = {"input": staged.files["input"], "target": staged.files["target"]}
        splits[pair.split].append(
            Pair.model_validate({"name": pair.name, "originals": staged.originals} | sides | pair.facts)
        )

    def move(file: File) -> File:
        moved = in_split(file, "test")
        (stage.folder / moved.path).parent.mkdir(parents=True, exist_ok=True)
        (stage.folder / file.path).replace(stage.folder / moved.path)
        return moved

    chosen = choose_names(splits["train"], test_fraction, "test")
    splits["test"] += [
        pair.model_copy(update={"input": move(pair.input), "target": move(pair.target)})
        for pair in splits["train"]
        if pair.name in chosen
    ]
    splits["train"] = [pair for pair in splits["train"] if pair.name not in chosen]
    return splits


def finish(stage: Stage, manifest: Manifest) -> Dataset:
    """Leave in the stage exactly the dataset, if it may take the place of what has its name."""
    if (stage.destination / MANIFEST).exists() and not stage.overwrite:
        old = open_dataset(stage.name).manifest
        if old.fingerprint != manifest.fingerprint and not (old.partial and _contents(old) <= _contents(manifest)):
            raise name_taken(stage.name)
    # Some file systems give a name back in another case, or with its accents apart.
    wanted = {JOURNAL, *(name_key(file.path) for file in stored_files(manifest))}
    for path in sorted(stage.folder.rglob("*"), reverse=True):  # Earlier attempts may have left other pictures.
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
        elif path.is_file() and name_key(path.relative_to(stage.folder).as_posix()) not in wanted:
            path.unlink()
    for split in manifest.splits:
        if lines := [json.dumps(row) + "\n" for row in metadata_rows(manifest, split)]:
            (stage.folder / split / METADATA).write_text("".join(lines), encoding="utf-8")
    manifest.save(stage.folder / MANIFEST)
    return Dataset(stage.destination, manifest)


def name_taken(name: str) -> BenchkitError:
    return BenchkitError(f"a different dataset is named {name!r}; choose another --name, or --overwrite it")


def _contents(manifest: Manifest) -> set[object]:
    return {manifest.input, *stored_files(manifest)}
