"""Synthetic records, for reports that need more runs than a test can train."""

from pathlib import Path

import numpy as np

from benchkit.metrics.protocols import METRICS, PROTOCOLS
from benchkit.records.environment import Environment
from benchkit.records.runs import DatasetLabel, Evaluation, ProtocolScores, Scored, read_evaluations, run_folders
from benchkit.records.speeds import Cost, Speed, Timing, read_speeds
from benchkit.reporting.boards import build_boards
from benchkit.storage import digest
from benchkit.training.recipe import Recipe

IMAGES = np.random.default_rng(0).normal(22, 4, 60)
NOISE = np.random.default_rng(1).normal(0, 1, 60)
HOSTILE = ["<script>alert(1)</script>", "a|b", "_first", "100%", r"$\frac$", "=1+1", "[a]*"]


def environment(hardware="A processor", device="cpu"):
    return Environment(software={}, system="Any", hardware=hardware, device=device, threads=2, backend="cpu")


def evaluation(
    method, psnrs, seed=0, recipe=None, images=None, protocols=PROTOCOLS, metrics=METRICS, version=1, **more
):
    """`more` are fields of the record or of its dataset's label."""
    recipe = Recipe(**recipe or {}).model_dump(mode="json")
    per_image = dict.fromkeys(metrics, [0.5] * len(psnrs)) | {"psnr": list(map(float, psnrs))}
    scores = ProtocolScores(version=version, mean={k: np.mean(v) for k, v in per_image.items()}, per_image=per_image)
    label = {name: more.pop(name) for name in ("published_as", "published_split") if name in more}
    usual = {"label": "fast", "origin": "trained here", "ranked": True, "split": "test", "parameters": 10}
    return Evaluation(
        **usual | {"configuration": digest([method, recipe]), "curve": {"paired": [1, 0.5, 0.4]}} | more,
        method=method,
        recipe=recipe,
        model=recipe["model"],
        seed=seed,
        dataset=DatasetLabel(name="made-up", fingerprint=digest(label.get("published_as")), synthetic=True, **label),
        scores=Scored(
            images=images or [*map(str, range(len(psnrs)))],
            protocols=dict.fromkeys(protocols, scores),
            lpips_missing=None,
        ),
        environment=environment(),
    )


def store(*arguments, **more):
    record = evaluation(*arguments, **more)
    path = Path("runs", digest(record.to_text())[:8], "evaluations", "test.json")
    record.save(path)
    return path


def boards(protocol=None):
    return build_boards(read_evaluations(run_folders(Path("runs"))), protocol, read_speeds(Path("runs")))


def written():
    """The report's files that are text, by name."""
    paths = Path("runs/report").iterdir()
    return {path.name: path.read_text("utf-8") for path in paths if path.suffix not in (".png", ".pdf")}


def store_speed(method, milliseconds, size=(1920, 1080), code=None, photo="none", engine="", **machine):
    timing = Timing(median=milliseconds, low=milliseconds, high=milliseconds, calls=3)
    figures = {"megapixels_per_second": 1, "ratio_to_copy": 1, "peak_bytes": 10**8, "working_bytes": 0}
    Speed(
        method=method,
        model={},
        parameters=10,
        width=size[0],
        height=size[1],
        photo=photo,
        code=code,
        engine=engine,
        outcome="measured",
        cost=Cost(milliseconds=timing, copy_milliseconds=timing, backend="cpu", **figures),
        environment=environment(**machine),
        by_default=True,
    ).save(Path("runs/speed", f"{digest([method, size, code, photo, engine, machine])[:8]}.json"))
