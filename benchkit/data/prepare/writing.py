"""From converted pictures to a finished dataset: its split, its indexes and its manifest."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from benchkit.data.dataset import MANIFEST, ROLES, Dataset, Manifest, Pair, hold_out, open_dataset
from benchkit.data.prepare.places import JOURNAL
from benchkit.data.prepare.staging import Stage, StagedPair
from benchkit.data.sources.pairs import PendingPair
from benchkit.data.stored_pictures import File, common_encoding
from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import InputKind
from benchkit.storage import name_key

Done = Sequence[tuple[PendingPair, StagedPair]]


def input_kind(done: Done, exposure: float) -> InputKind:
    inputs = [(staged.files["input"], staged.encoding) for _, staged in done if "input" in staged.files]
    names = [Path(*Path(file.path).parts[2:]) for file, _ in inputs]
    return InputKind(encoding=common_encoding(names, [encoding for _, encoding in inputs]), exposure=exposure)


def split_pairs(stage: Stage, done: Done, test_fraction: float = 0) -> dict[str, list[Pair]]:
    """The pairs by split, once `test_fraction` of the training pairs has been moved to the test split."""
    splits: dict[str, list[Pair]] = {"train": [], "test": []}
    for pair, staged in done:
        splits[pair.split].append(Pair.model_validate({"name": pair.name} | staged.files | staged.facts | pair.facts))

    @cache  # A target may be shared.
    def move(file: File) -> File:
        moved = file.in_split("test")
        (stage.folder / moved.path).parent.mkdir(parents=True, exist_ok=True)
        (stage.folder / file.path).replace(stage.folder / moved.path)
        return moved

    splits["train"], drawn = hold_out(stage.folder, splits["train"], test_fraction, "test")
    if test_fraction and not drawn:
        raise BenchkitError(
            "shared pictures or groups link all pairs, so none can be held out; add others, or --test-fraction 0"
        )
    splits["test"] += [p.model_copy(update={str(role): move(file) for role, file in p.files().items()}) for p in drawn]
    return splits


def unpaired_fields(done: Done) -> dict[str, Any]:
    """Of the `Manifest` of pictures without partners."""
    sides = {role: [staged.files[role] for _, staged in done if role in staged.files] for role in ROLES}
    return {"splits": {"train": [], "test": []}, "unpaired": sides}


def finish(stage: Stage, leak_remedy: str = "", **fields: Any) -> Dataset:
    """Leave in the stage exactly the dataset with these `Manifest` fields, if it is sound and may take its name."""
    manifest = Manifest(name=stage.name, fingerprint="", **fields)
    manifest = manifest.model_copy(update={"fingerprint": manifest.fingerprint_of_contents()})
    if not manifest.published_split and (leaks := Dataset(stage.folder, manifest).leaks("test")):
        tested, trained = leaks[0]
        more = f" (in all, {len(leaks):,} test pairs share one)" * (len(leaks) > 1)
        raise BenchkitError(
            f"test pair {tested.name!r} shares a picture with training pair {trained.name!r}{more}; {leak_remedy}"
        )
    if (stage.destination / MANIFEST).exists() and not stage.overwrite:
        old = open_dataset(stage.name).manifest
        if old.fingerprint != manifest.fingerprint and not (old.partial and _contents(old) <= _contents(manifest)):
            raise name_taken(stage.name)
    # Some file systems give a name back in another case, or with its accents apart.
    wanted = {JOURNAL, *(name_key(file.path) for file in manifest.files())}
    for path in sorted(stage.folder.rglob("*"), reverse=True):  # Earlier attempts may have left other pictures.
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
        elif path.is_file() and name_key(path.relative_to(stage.folder).as_posix()) not in wanted:
            path.unlink()
    for name, index in manifest.indexes().items():
        (stage.folder / name).write_bytes(index)
    manifest.save(stage.folder / MANIFEST)
    return Dataset(stage.destination, manifest)


def name_taken(name: str) -> BenchkitError:
    return BenchkitError(f"a different dataset is named {name!r}; choose another --name, or --overwrite it")


def _contents(manifest: Manifest) -> set[object]:
    return {manifest.input, *((file.path, file.sha256) for file in manifest.files())}
