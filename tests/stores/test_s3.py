"""The S3 store, on SeaweedFS."""

import pytest

import eventlog
from eventlog.errors import BadInput, StoreError
from eventlog.stores import Unavailable, open_store
from tests.servers import SECRET
from tests.stores.commits import History, append, note, notes, read


@pytest.fixture
def server(server_for):
    return server_for("s3")


def reply(status, code, headers=""):
    body = f"<Error><Code>{code}</Code></Error>"
    top = f"HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {len(body)}\r\n{headers}"
    return f"{top}\r\n{body}".encode()


def count_requests(proxy):
    count = sum(request.startswith((b"GET ", b"PUT ")) for request in proxy.requests)
    proxy.requests.clear()
    return count


def test_init_refuses_a_server_that_ignores_the_condition(server, monkeypatch):
    from botocore import handlers

    def ignore_it(params, **_):
        del params["IfNoneMatch"]

    extra = ("before-parameter-build.s3.PutObject", ignore_it)
    monkeypatch.setattr(handlers, "BUILTIN_HANDLERS", [*handlers.BUILTIN_HANDLERS, extra])
    url = server.new_url()
    with pytest.raises(StoreError, match="does not honour conditional writes"):
        eventlog.init(url)
    assert read(open_store(url)) == b""


def test_a_repeated_put_is_not_taken_for_a_lost_race(server, monkeypatch):
    from eventlog.stores.s3 import S3Bucket

    create = S3Bucket.create
    with eventlog.init(url := server.new_url()) as log:
        monkeypatch.setattr(S3Bucket, "create", lambda *a, **k: create(*a, **k) and create(*a, **k))
        log.append(note("once"))
    assert notes(url) == ["once"]


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        (reply(409, "ConditionalRequestConflict"), 0),
        (reply(500, "InternalError"), 0),
        (reply(503, "SlowDown"), 1),
        (reply(429, "TooManyRequests", "Retry-After: 7\r\n"), 7),
    ],
    ids=["409", "500", "503", "429"],
)
def test_answers_that_mean_try_again(proxied, connect, answer, seconds):
    proxy, url = proxied("s3")
    store, history = connect(url), History()
    proxy.answer(b"PUT /", answer)
    with pytest.raises(Unavailable) as raised:
        append(store, *history.commits)
    assert raised.value.retry_after == seconds


def test_requests_are_few_for_a_blank_machine_and_constant_for_a_warm_one(proxied, connect):
    proxy, url = proxied("s3")
    history = History().add(305)
    history.put(url, singly=True)
    count_requests(proxy)
    assert read(connect(url)) == history.export()
    assert count_requests(proxy) < 20
    assert read(connect(url), history.heads[-1]) == history.after(306)
    assert count_requests(proxy) == 3


def test_a_reader_can_join_but_not_write(server, monkeypatch):
    url = History().add(1).put(server.new_url())
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "reader")
    with eventlog.init(url) as log:
        assert log.verify().size == 2
        with pytest.raises(StoreError, match="s3:PutObject"):
            log.append(note("no"))


def test_a_missing_bucket_is_an_error(server):
    with pytest.raises(StoreError, match="Create the bucket not-there"):
        read(open_store("s3://not-there/log"))


def test_one_prefix_may_begin_another(server):
    url = server.new_url()
    histories = {url + end: History().add(len(end)) for end in ("", "-2", "/in side/ខ")}
    for each, history in histories.items():
        history.put(each)
    for each, history in histories.items():
        assert read(open_store(f"{each}/")) == history.export()


def test_the_endpoint_may_come_from_a_profile_a_variable_or_the_url(server, tmp_path, monkeypatch):
    history, endpoint = History(), f"http://127.0.0.1:{server.port}"
    url = history.put(server.new_url())
    location = open_store(url).location
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    assert open_store(url).location != location
    stores = [open_store(f"{url}?endpoint={endpoint}&region=eu-west-1")]
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
    stores.append(open_store(url))
    (tmp_path / "config").write_text(
        f"[profile lab]\nendpoint_url = {endpoint}\n"
        f"aws_access_key_id = dummy\naws_secret_access_key = {SECRET}\n"
    )
    for name in (*server.environment(), "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    for store in (*stores, open_store(url)):
        assert store.location == location
        assert read(store) == history.export()


@pytest.mark.parametrize("url", ["s3://", "s3://a b/log", "s3://bucket/log?secret=x"])
def test_bad_urls_are_refused(server, url):
    with pytest.raises(BadInput):
        open_store(url)
