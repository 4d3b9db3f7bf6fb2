import pytest

from tests.history.home import scratch_home


@pytest.fixture
def home():
    with scratch_home() as home:
        yield home
