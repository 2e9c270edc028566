import pytest

from tests.support.broker import Broker, Subscriber
from tests.support.schemas import validate_heard


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as running:
        yield running


@pytest.fixture
def heard(broker):
    """A subscriber that misses nothing. Whatever a test makes the station send is held to the schemas."""
    with Subscriber(broker, name="dashboard") as subscriber:
        yield subscriber
    validate_heard(subscriber)
