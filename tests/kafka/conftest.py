from functools import partial

import pytest

from tests.kafka.pipeline import Pipeline


@pytest.fixture
def pipeline(brokers, tmp_path):
    """Makes a `Pipeline` on the shared broker."""
    return partial(Pipeline, brokers, tmp_path)
