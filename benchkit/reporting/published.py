"""The papers' own figures, from baselines/published.csv."""

import csv
from functools import cache

from benchkit.metrics.protocols import METRICS, Scores
from benchkit.storage import Fields, shipped


class Cited(Fields):
    paper: str
    table: str
    method: str
    variant: str = ""
    dataset: str | None = None
    protocol: str | None = None
    psnr: float | None = None
    ssim: float | None = None
    delta_e: float | None = None
    lpips: float | None = None
    parameters: int | None = None
    hardware: str | None = None
    resolution: str | None = None
    milliseconds: float | None = None
    megabytes: float | None = None

    @property
    def scores(self) -> Scores:
        return {metric: getattr(self, metric, None) for metric in METRICS}

    @property
    def source(self) -> str:
        return f"{self.paper}, Table {self.table}"


@cache
def cited_figures() -> list[Cited]:
    lines = (shipped("baselines") / "published.csv").read_text("utf-8").splitlines()
    return [Cited.model_validate({key: text for key, text in row.items() if text}) for row in csv.DictReader(lines)]


def cited_scores(dataset: str | None, ablated: bool = False) -> list[Cited]:
    """The rivals in a dataset's published tables or, if `ablated`, the variants that name settings."""
    on_it = [each for each in cited_figures() if dataset and each.dataset == dataset]
    return [each for each in on_it if ("=" in each.variant) == ablated]


def cited_timings(hardware: str) -> list[Cited]:
    return [each for each in cited_figures() if each.hardware and hardware.lower().endswith(each.hardware.lower())]
