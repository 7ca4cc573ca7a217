"""Synthetic records, for reports that need more runs than a test can train."""

from pathlib import Path

import numpy as np

from benchkit.metrics.protocols import METRICS, PROTOCOLS
from benchkit.records.environment import Environment
from benchkit.records.runs import DatasetLabel, Evaluation, ProtocolScores, Scored
from benchkit.records.speeds import Cost, Speed, Timing
from benchkit.storage import digest
from benchkit.training.recipe import Recipe

HOSTILE = ["<script>alert(1)</script>", "a|b", "_first", "100%", r"$\frac$", "=1+1", "[a]*"]


def environment(hardware="A processor", device="cpu"):
    return Environment(software={}, system="Any", hardware=hardware, device=device, threads=2, backend="cpu")


def store(method, psnrs, seed=0, published_as=None, recipe=None, **more):
    recipe = Recipe(**recipe or {}).model_dump(mode="json")
    per_image = dict.fromkeys(METRICS, [0.5] * len(psnrs)) | {"psnr": list(map(float, psnrs))}
    scores = ProtocolScores(version=1, mean={k: np.mean(v) for k, v in per_image.items()}, per_image=per_image)
    configuration = digest([method, recipe])
    evaluation = Evaluation(
        **{"label": "fast", "origin": "trained here", "ranked": True, "split": "test", "parameters": 10} | more,
        method=method,
        configuration=configuration,
        recipe=recipe,
        model=recipe["model"],
        seed=seed,
        curve={"paired": [1, 0.5, 0.4]},
        dataset=DatasetLabel(
            name="made-up", fingerprint=digest(published_as), synthetic=True, published_as=published_as
        ),
        scores=Scored(
            images=[*map(str, range(len(psnrs)))], protocols=dict.fromkeys(PROTOCOLS, scores), lpips_missing=None
        ),
        environment=environment(),
    )
    evaluation.save(Path("runs", f"{configuration[:8]}-{seed}", "evaluations", f"{published_as}.json"))


def store_speed(method, milliseconds, size=(1920, 1080), **machine):
    timing = Timing(median=milliseconds, low=milliseconds, high=milliseconds, calls=3)
    figures = {"megapixels_per_second": 1, "ratio_to_copy": 1, "peak_bytes": 10**8, "working_bytes": 0}
    Speed(
        method=method,
        model={},
        parameters=10,
        width=size[0],
        height=size[1],
        photo="none",
        outcome="measured",
        cost=Cost(milliseconds=timing, copy_milliseconds=timing, backend="cpu", **figures),
        environment=environment(**machine),
        by_default=True,
    ).save(Path("runs/speed", f"{digest([method, size, machine])[:8]}.json"))
