"""Replies that are lost, servers that are away, and writers killed in mid-append."""

import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

import eventlog
from eventlog.errors import StoreError
from eventlog.events import DatasetDeclared
from tests.servers import free_ports
from tests.stores.commits import note, notes

# What a client sends to make an append final.
APPEND = {"git-http": b"/git-receive-pack HTTP", "s3": b"PUT /", "postgres": b"COMMIT"}
on_servers = pytest.mark.parametrize("kind", APPEND)

APPEND_FOR_EVER = """
import itertools, sys, eventlog
log = eventlog.open(sys.argv[1])
for n in itertools.count():
    log.append({"type": "x.test", "data": {"text": f"{sys.argv[2]}-{n}"}})
    sys.stdout.write(f"{sys.argv[2]}-{n}\\n")
    sys.stdout.flush()
"""


@on_servers
@pytest.mark.parametrize("fault", ["drop_reply_to", "drop_request"])
def test_an_unclear_append_is_written_exactly_once(proxied, kind, fault):
    proxy, url = proxied(kind)
    with eventlog.init(url) as log:
        getattr(proxy, fault)(APPEND[kind])
        assert log.append(note("once")).seq == 1
        log.append(note("next"))
    assert proxy.faults == 1
    assert notes(url) == ["once", "next"]


@on_servers
def test_a_push_survives_a_dropped_reply(proxied, kind, log):
    proxy, url = proxied(kind)
    first_commit = f"PUT /{url.removeprefix('s3://')}/sealed/".encode()
    proxy.drop_reply_to(first_commit if kind == "s3" else APPEND[kind])
    log.append(note("copied"))
    assert log.push(url).size == 2
    assert (proxy.faults, notes(url)) == (1, ["copied"])


@on_servers
def test_an_unreachable_store_is_an_error_and_not_an_empty_log(
    kind, server_for, monkeypatch, evlog
):
    server, [closed] = server_for(kind), free_ports(1)
    monkeypatch.setenv("EVLOG_RETRY_SECONDS", "0")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed}")
    url = server.new_url().replace(f":{server.port}/", f":{closed}/")
    for command in ("status", "verify", "init"):
        result = evlog(command, *([url] if command == "init" else ["--log", url]), status=4)
        assert url in result.err
        assert "there is no log" not in result.err
    assert not os.listdir()


def test_a_finish_that_cannot_be_recorded_prints_its_command(server_for, monkeypatch, evlog):
    server = server_for("git-http")
    with eventlog.init(server.new_url()) as log:
        log.append(DatasetDeclared(dataset="d", shards=2))
        shard = log.run("r").claim("d")
        monkeypatch.setenv("EVLOG_RETRY_SECONDS", "0.2")
        with server.stopped(), pytest.raises(StoreError, match="stays open") as raised:
            shard.done(step=7)
        assert list(log.state().datasets["d"].claimed["r"]) == [0]
        _, command, *words = shlex.split(raised.value.hint.splitlines()[-1])
        for _ in range(2):
            evlog(command, *words)
        assert list(log.state().datasets["d"].consumed["r"]) == [0]
        assert len(list(log.events(type="shards.consumed"))) == 1


def test_writers_killed_at_any_moment_lose_nothing_acknowledged(store_url):
    eventlog.init(store_url).close()
    acknowledged = []
    for round_, pause in enumerate([0.003, 0.02]):
        command = [sys.executable, "-c", APPEND_FOR_EVER, store_url, str(round_)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            acknowledged.append(writer.stdout.readline().strip())
            time.sleep(pause)
            writer.send_signal(signal.SIGKILL)
            acknowledged += writer.stdout.read().split()
    with eventlog.open(store_url) as log:
        log.append(note("after"))
    written = notes(store_url)
    assert {*acknowledged, "after"} <= set(written)
    assert len(written) == len(set(written))
