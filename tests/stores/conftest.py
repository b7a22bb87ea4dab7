import pytest

from eventlog.stores import open_store
from tests.stores.commits import KEY


@pytest.fixture(autouse=True)
def _key(home, monkeypatch):
    monkeypatch.setenv("EVLOG_KEY", KEY.reveal())


@pytest.fixture
def connect(tmp_path_factory, monkeypatch):
    """`connect(url)` opens a store as another machine would, and closes it after the test."""
    opened = []

    def connect(url):
        with monkeypatch.context() as patch:
            patch.setenv("EVLOG_HOME", str(tmp_path_factory.mktemp("home")))
            opened.append(open_store(url))
        return opened[-1]

    yield connect
    for store in opened:
        store.close()


@pytest.fixture
def store(store_url, connect):
    created = connect(store_url)
    created.create()
    return created
