import json

from benchkit.models.catalog import methods

RELEASES = [(method.name, name) for method in methods().values() for name in method.weights]


def golden(path, method, weights):
    """What the authors' own code computes."""
    cases = [case for case in json.loads(path.read_text()) if (case["method"], case["weights"]) == (method, weights)]
    assert cases
    return cases
