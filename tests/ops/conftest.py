import warnings

import pytest

from tests.ops.layouts import DEVICE


@pytest.fixture(autouse=True)
def on_the_device():
    """A kernel that fails its first-use check fails the test, which would otherwise compare the twin with itself."""
    with DEVICE, warnings.catch_warnings():
        warnings.filterwarnings("error", "benchkit uses slower plain PyTorch")
        yield
