"""Writes into each card the digest of its source as it is now. `make digests` runs it."""

import re
from pathlib import Path

from benchkit.metrics.card import CARD, scoring_card
from benchkit.models.catalog import read_card
from benchkit.training.phases import CARDS, objectives

ROOT = Path(__file__).parents[1]


def cards():
    """Each method's, each objective's and that of the metrics, with its file."""
    paths = [path for folder in ("methods", "baselines") for path in sorted((ROOT / folder).glob("*.toml"))]
    others = [(CARD, scoring_card()), *((CARDS, card) for card in objectives().values())]
    return [(path, read_card(path)) for path in paths] + others


if __name__ == "__main__":
    for path, card in cards():
        stated = rf'(factory = "{re.escape(card.factory)}".*\n)(version = .*\n)?(source = .*\n)?'
        declared = rf'\1version = {card.version}\nsource = "{card.source_now()}"\n'
        path.write_text(re.sub(stated, declared, path.read_text("utf-8")), "utf-8")
