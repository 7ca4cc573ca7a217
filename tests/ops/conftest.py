import pytest

from tests.ops.layouts import DEVICE


@pytest.fixture(autouse=True)
def on_the_device():
    with DEVICE:
        yield
