"""How often simulated leaderboards show a difference that is not there, and find one that is.

python benchmarks/ranks.py [--tables 1000]
"""

import argparse
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from benchkit.reporting.ranking import Floats, compare
from benchkit.reporting.tables.formats import Table, print_table

METHODS = (3, 7, 21)


class World(NamedTuple):
    """Methods that are equally good, but for the first one's `lead`. Amounts are in dB."""

    sizes: Sequence[int] = (1,) * 60  # Of the groups of images.
    agreement: float = 0  # The share of a method's variance that a group's images have in common.
    noise: str = "normal"
    spread: float = 1  # The noisiest method's noise over the steadiest one's.
    kinship: float = 0  # The correlation among every second method.
    seeds: Sequence[int] = (1,)  # For each method in turn.
    seed_noise: float = 0
    seed_spread: float = 1
    jitter: float = 0  # Between seeds, for each image apart.
    lead: float = 0

    def draw(self, methods: int, random: np.random.Generator) -> tuple[list[Floats], list[int]]:
        groups = np.repeat(np.arange(len(self.sizes)), self.sizes)
        shape = methods, len(groups)
        own = {
            "normal": lambda: random.normal(size=shape),
            "heavy": lambda: random.standard_t(3, shape) / 3**0.5,
            "skewed": lambda: 1 - random.exponential(size=shape),
        }[self.noise]()
        own[::2] = self.kinship**0.5 * random.normal(size=len(groups)) + (1 - self.kinship) ** 0.5 * own[::2]
        shared = random.normal(size=(methods, len(self.sizes)))[:, groups]
        noise = self.agreement**0.5 * shared + (1 - self.agreement) ** 0.5 * own
        scores = random.normal(22, 4, len(groups)) + noise * self.spread ** np.linspace(0, 1, methods)[:, None]
        scores[0] += self.lead
        lucks = self.seed_noise * self.seed_spread ** random.permutation(np.linspace(0, 1, methods))
        return [
            row + random.normal(0, luck, (seeds, 1)) + random.normal(0, self.jitter, (seeds, len(groups)))
            for row, luck, seeds in zip(scores, lucks, np.resize(self.seeds, methods), strict=True)
        ], groups.tolist()

    def ranks(self, methods: int, tables: int) -> np.ndarray:
        """(tables, methods, 2): the best and the worst rank."""
        random = np.random.default_rng(0)
        drawn = (self.draw(methods, random) for _ in range(tables))
        return np.array([compare(rows, [True] * methods, groups).ranks for rows, groups in drawn])

    def false_share(self, methods: int, tables: int) -> float:
        return (self.ranks(methods, tables)[..., 0] > 1).any(1).mean()


def _seeded(seeds: Sequence[Sequence[int]], spreads: Sequence[float]) -> list[World]:
    return [
        World(seeds=each, seed_noise=noise, seed_spread=spread, jitter=jitter)
        for each, (noise, jitter), spread in product(seeds, [(0.03, 0.3), (0.2, 0.3), (0.3, 4), (3, 0.3)], spreads)
    ]


FEW_TO_MANY = [(1,) * count for count in (6, 15, 60, 500)]
UNEQUAL = [[30] + [1] * 30, [30] * 3 + [1] * 90, [30] * 6 + [1] * 100, [20] * 10 + [1] * 100, range(1, 16)]
SOME_WITH_ONE = [(2, 1), (3, 1), (5, 1), (3, *[1] * 20)]
EQUAL_METHODS = {
    **{f"{len(sizes)} images": [World(sizes)] for sizes in FEW_TO_MANY},
    "Equal groups": [World([8] * count, agreement) for count, agreement in product((6, 15, 60), (0.3, 1))],
    "Very unequal groups": [World(sizes, agreement) for sizes, agreement in product(UNEQUAL, (0, 0.3, 1))],
    "Noise unequal, up to 4×": [World(sizes, spread=4) for sizes in FEW_TO_MANY],
    "Correlated methods": [World(sizes, kinship=0.95) for sizes in FEW_TO_MANY],
    "Heavy tails": [World(sizes, noise="heavy") for sizes in FEW_TO_MANY],
    **{f"{count} seeds": _seeded([[count]], [1]) for count in (2, 3, 5)},
    "Seed noise unequal, up to 4× or 16×": _seeded([[2], [3], [5]], [4, 16]),
    "Some rows with one seed": _seeded(SOME_WITH_ONE, [1]),
    "Seeds and groups": [
        World(sizes, 0.5, seeds=[3], seed_noise=0.5) for sizes in ([1] * 6, [4] * 6, UNEQUAL[3], [1] * 500)
    ],
    "Some with one seed, and up to 2× unequal": _seeded(SOME_WITH_ONE, [2]),
    "Some with one seed, and up to 4× unequal": _seeded(SOME_WITH_ONE, [4]),
    "Noise skewed, and up to 4× unequal": [World(sizes, noise="skewed", spread=4) for sizes in FEW_TO_MANY],
}
TRUE_LEADS = {
    "1 seed": World(lead=1),
    **{f"{count} seeds": World(lead=1, seeds=[count], seed_noise=0.05) for count in (2, 3, 5)},
    "3 seeds for the leader, 1 for the rest": World(lead=1, seeds=SOME_WITH_ONE[-1], seed_noise=0.05),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=1000, help="for each case")
    tables = parser.parse_args().tables
    rows = [
        {"Case": name, "Variants": str(len(worlds))}
        | {f"{n} methods": f"{max(world.false_share(n, tables) for world in worlds):.1%}" for n in METHODS}
        for name, worlds in EQUAL_METHODS.items()
    ]
    print_table(Table("Tables of equal methods that show a difference, in the worst variant", rows, [*rows[0]][1:]))
    worst = {name: world.ranks(12, tables)[:, 0, 1] for name, world in TRUE_LEADS.items()}
    rows = [
        {
            "Case": name,
            "Over any rival": f"{(ranks < 12).mean():.1%}",
            "Over a given one": f"{(12 - ranks).mean() / 11:.1%}",
            "Over all": f"{(ranks == 1).mean():.1%}",
        }
        for name, ranks in worst.items()
    ]
    print_table(Table("A lead of 1 dB is shown (60 images, 12 methods, 1 dB of noise)", rows, [*rows[0]][1:]))


if __name__ == "__main__":
    main()
