import pytest

from tests.registry import Registry


@pytest.fixture
def registry():
    with Registry() as server:
        yield server
