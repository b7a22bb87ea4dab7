"""Claims from many machines at once, through kills and restarts."""

import json
import shutil
import subprocess
import sys
import time
from collections import Counter

import pytest

import eventlog
from eventlog.events import DatasetDeclared
from tests.stores.commits import exported
from tests.support import IS_LONG, ROOT

HOLD_A_SHARD = """
import sys, eventlog
print(eventlog.open(sys.argv[1]).run("r").claim("d", worker="vm-1").shard, flush=True)
input()
"""


def declare(url, shards):
    with eventlog.init(url) as log:
        log.append(DatasetDeclared(dataset="d", shards=shards))


def start_workers(url, count, folder):
    command = [sys.executable, ROOT / "tests/stores/workers.py", url, str(count), folder]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def assert_each_shard_once(url, workers, shards, given=()):
    given = [*given, *workers.stdout]
    assert workers.wait() == 0
    assert sorted(map(int, given)) == list(range(shards))
    with eventlog.open(url) as log:
        types = Counter(json.loads(line).get("type") for line in exported(log).splitlines())
        assert list(log.state().datasets["d"].consumed["r"]) == list(range(shards))
    assert types["shards.claimed"] == types["shards.consumed"] == shards


def test_eight_writers_never_get_the_same_shard(store_url, store_kind, tmp_path):
    is_slow = store_kind in ("git", "git-http", "s3")
    shards = 10 if is_slow and not IS_LONG else 200
    declare(store_url, shards)
    with start_workers(store_url, 8, tmp_path) as workers:
        assert_each_shard_once(store_url, workers, shards)


@pytest.mark.parametrize("store_kind", ["directory", "postgres"])
def test_sixty_four_writers_never_get_the_same_shard(store_url, tmp_path):
    declare(store_url, 200)
    with start_workers(store_url, 64, tmp_path) as workers:
        assert_each_shard_once(store_url, workers, 200)


# SeaweedFS takes 15 seconds to come back.
@pytest.mark.parametrize("store_kind", ["git-http", "postgres", *(["s3"] if IS_LONG else [])])
def test_a_restart_of_the_server_loses_and_repeats_nothing(
    store_url, store_kind, server_for, tmp_path, monkeypatch
):
    monkeypatch.setenv("EVLOG_RETRY_SECONDS", "120")
    shards = 200 if IS_LONG or store_kind == "postgres" else 8
    declare(store_url, shards)
    with start_workers(store_url, 4, tmp_path) as workers:
        given = [workers.stdout.readline() for _ in range(shards // 4)]
        with server_for(store_kind).stopped():
            time.sleep(0.5)
            assert workers.poll() is None
        assert_each_shard_once(store_url, workers, shards, given)


def test_a_blank_machine_carries_on_with_a_killed_workers_shard(
    store_url, tmp_path, monkeypatch, new_home, evlog
):
    declare(store_url, 5)
    monkeypatch.setenv("EVLOG_HOME", str(tmp_path / "vm"))
    with eventlog.open(store_url) as log:
        log.run("r").claim("d", worker="vm-1").done()
    command = [sys.executable, "-c", HOLD_A_SHARD, store_url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as vm:
        assert vm.stdout.readline() == b"1\n"
        vm.kill()
    shutil.rmtree(tmp_path / "vm")

    new_home()
    monkeypatch.setenv("EVLOG_LOG", store_url)
    claimed = evlog("claim d --run r --worker vm-1 --json").json
    assert claimed["shard"] == 1
    evlog("done", claimed["claim"])
    dataset = evlog("replay --json").json["datasets"]["d"]
    assert (dataset["consumed"], dataset["claimed"]) == ({"r": [0, 1]}, {})
