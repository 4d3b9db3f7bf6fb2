import pytest

from tests.processes.home import Home


@pytest.fixture
def home():
    """With no daemon. Whatever the test did, no client may have crashed."""
    with Home() as home:
        yield home
        fault = home.folder / "client-fault.txt"
        assert not fault.exists(), fault.read_text()


@pytest.fixture
def served(home):
    home.serve()
    return home


@pytest.fixture(scope="module")
def shared():
    """One daemon, at 40% of the five-hour window, for a module's tests that leave that as it is."""
    with Home() as home:
        home.serve()
        home.feed(40)
        home.call("watch", after=0, wait_s=30)  # for its first verdict, so that no test is woken by it
        yield home
        assert home.faults() == {}
