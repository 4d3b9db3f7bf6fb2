import pytest

from tests.queue.desk import Desk
from tests.run_command.conftest import machine as machine


@pytest.fixture
def desk(machine):
    """The queue, on a machine whose `claude` only shows how it was started."""
    return Desk(machine)
