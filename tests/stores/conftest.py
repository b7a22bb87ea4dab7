from contextlib import ExitStack

import pytest

from eventlog.stores import open_store
from tests.stores.commits import KEY
from tests.stores.proxy import proxy_to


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


@pytest.fixture
def new_home(tmp_path_factory, monkeypatch):
    """`new_home()` goes on as a blank machine."""
    return lambda: monkeypatch.setenv("EVLOG_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def proxied(server_for, monkeypatch):
    """`proxied(kind)`: a proxy to that server, and the URL of an empty store behind it."""
    with ExitStack() as stack:

        def start(kind):
            server = server_for(kind)
            proxy = stack.enter_context(proxy_to(server.port))
            if kind == "s3":
                monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.port}")
            return proxy, server.new_url().replace(f":{server.port}/", f":{proxy.port}/")

        yield start
