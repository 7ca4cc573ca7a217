"""Multiply-adds that a record lacks. This imports PyTorch, which a table otherwise does without."""

from collections.abc import Sequence

import torch

from benchkit.models.adapter import as_model
from benchkit.models.catalog import count_parameters, find_method, methods
from benchkit.models.counting import count_by_running, count_by_shapes
from benchkit.records.runs import Evaluation
from benchkit.users import blamed


def count_again(run: Evaluation, size: tuple[int, int], trusted: Sequence[str]) -> int | None:
    """None unless the code is as it was. A record may be anyone's, so a user's model is built only if `trusted`."""
    if run.origin == "outside outputs" or run.method not in (*methods(), *trusted):
        return None
    method, cpu = find_method(run.method), torch.device("cpu")
    if not method.is_users and method.revision() != run.code:  # Its settings may mean nothing now.
        return None
    with blamed(run.method):
        module = method.build(run.model)
        if (method.code(module), count_parameters(module)) != (run.code, run.parameters):
            return None
        model = as_model(module, cpu)
        try:
            return count_by_shapes(model, *size)
        except Exception:
            return count_by_running(model, *size, cpu)
