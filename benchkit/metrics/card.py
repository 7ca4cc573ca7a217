"""Which code a score came from."""

from pathlib import Path

from benchkit.metrics.protocols import BUILT_IN, PROTOCOLS
from benchkit.records.identity import Versioned
from benchkit.user_toml import read_toml

CARD = Path(__file__).with_name("card.toml")


class ScoringCard(Versioned):
    decisive = r"benchkit\.(metrics\.(?!protocols)|imaging\.(encodings|matrices))"

    def modules(self) -> list[str]:
        functions = [str(each.function) for each in BUILT_IN.values()]
        functions += [function for each in PROTOCOLS.values() for function in each.functions.values()]
        return [*super().modules(), *(function.partition(":")[0] for function in functions)]


def scoring_card() -> ScoringCard:
    return ScoringCard(**read_toml(CARD))
