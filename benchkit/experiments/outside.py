"""Anyone's outputs for a dataset, recorded as a row of its leaderboard."""

from pathlib import Path

import torch
from torch import Tensor

from benchkit.data.dataset import Dataset, Pair
from benchkit.data.pairing import find_images
from benchkit.errors import BenchkitError, UsageError
from benchkit.experiments.candidates import label_dataset
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.evaluate import evaluation_path
from benchkit.experiments.scoring import score_all
from benchkit.imaging.files import check_same_size, read_image
from benchkit.metrics.protocols import PROTOCOLS
from benchkit.records.runs import Evaluation, Split
from benchkit.storage import digest, folder_name, name_key
from benchkit.threads import map_ahead

MAX_NAME = 200


def record_outputs(
    outputs: Path, name: str, dataset: Dataset, split: Split, runs: Path, device: torch.device
) -> Evaluation:
    """Other files in the folder are passed over. The same name again replaces the row."""
    if not name.strip() or len(name) > MAX_NAME or not name.isprintable():
        raise UsageError(f"--name must be one line of up to {MAX_NAME} characters")
    files, pairs = find_images(outputs), dataset.divide(split)[1]
    if missing := [pair.name for pair in pairs if name_key(pair.name) not in files]:
        more = f", nor for {len(missing) - 1} more" * (len(missing) > 1)
        raise BenchkitError(f"{outputs} has no output for {missing[0]!r}{more}; a row needs every {split} image")

    def read(pair: Pair) -> tuple[Tensor, Tensor]:
        output, target = read_image(files[name_key(pair.name)]), dataset.read(pair.target)
        check_same_size(output, target, files[name_key(pair.name)], "its target")
        return output, target

    configuration = digest(["outside outputs", name])
    evaluation = Evaluation(
        method=name,
        origin="outside outputs",
        configuration=configuration,
        outside_folder=str(outputs.resolve()),
        ranked=True,
        dataset=label_dataset(dataset),
        split=split,
        scores=score_all([pair.name for pair in pairs], map_ahead(read, pairs), list(PROTOCOLS), device),
        environment=describe_environment(device),
        folder=runs / folder_name("outside", name, configuration[:8]),
    )
    evaluation.save(evaluation_path(evaluation.folder, dataset, split))
    return evaluation
