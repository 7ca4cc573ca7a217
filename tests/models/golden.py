import json

from benchkit.models.catalog import methods
from tests.models.perturbed import AGENTS

RELEASES = [
    (method.name, name) for method in methods().values() if method.name not in AGENTS for name in method.weights
]


def golden(path, method, weights):
    """What the authors' own code computes, from this file and its like for the newer methods."""
    listed = [case for each in (path, path.with_name(f"newer_{path.name}")) for case in json.loads(each.read_text())]
    cases = [case for case in listed if (case["method"], case["weights"]) == (method, weights)]
    assert cases
    return cases
