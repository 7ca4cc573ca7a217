"""Which timings may be compared, and which model each belongs to."""

from collections.abc import Sequence

from benchkit.records.runs import Evaluation
from benchkit.records.speeds import Cost, Speed, architecture

USUAL_SIZE = (1920, 1080)


def by_conditions(speeds: Sequence[Speed]) -> dict[str, list[Speed]]:
    """In order of name and size, under the machine's name and whatever sets them apart from its other timings."""
    conditions = {each.conditions for each in speeds}
    groups: dict[str, list[Speed]] = {}
    for each in sorted(speeds, key=lambda each: (each.conditions, each.name, each.megapixels, each.width)):
        _, photos, engines = map(set, zip(*(c for c in conditions if c[0] == each.environment.machine), strict=True))
        marks = [f"photo {each.photo}"] * (len(photos) > 1)
        marks += [f"engine {each.engine[:8] or 'unrecorded'}"] * (len(engines) > 1)
        groups.setdefault(", ".join([each.environment.machine, *marks]), []).append(each)
    return groups


def model_key(record: Evaluation | Speed) -> str:
    return repr([record.method, record.code, architecture(record.model)])


def comparable_costs(speeds: Sequence[Speed], evaluations: Sequence[Evaluation]) -> tuple[str | None, dict[str, Cost]]:
    """The one size and set of conditions that covers the most of these models, and its costs by `model_key`."""
    models = {model_key(each) for each in evaluations}
    choices: dict[tuple[tuple[int, int], bool, str], dict[str, Cost]] = {}
    for conditions, group in by_conditions(speeds).items():
        for each in group:
            if each.by_default and each.cost and model_key(each) in models:
                key = (each.width, each.height), bool(each.engine), conditions
                choices.setdefault(key, {})[model_key(each)] = each.cost
    if not choices:
        return None, {}
    best = (width, height), _, conditions = max(choices, key=lambda k: (len(choices[k]), k[0] == USUAL_SIZE, k))
    return f"{width}×{height} on {conditions}", choices[best]
