"""Many writers, and blank machines."""

import multiprocessing
import os
import time
from statistics import median

import pytest

import eventlog
from eventlog.chain.keys import SecretKey
from eventlog.events import Note
from eventlog.host.keystore import default_key
from tests.benchmarks.logs import command, one_event_commits
from tests.benchmarks.test_peers import Peer

SECONDS = 3


def write_for_a_while(connect, barrier, results):
    write = connect()
    barrier.wait()
    count, longest, last = 0, 0, time.perf_counter()
    end = last + SECONDS
    while last < end:
        write()
        now = time.perf_counter()
        count, longest, last = count + 1, max(longest, now - last), now
    results.put((count, longest))


def race(connects):
    """Commits a second in all, the smallest writer's share, and the longest wait."""
    context = multiprocessing.get_context("fork")
    barrier, results = context.Barrier(len(connects)), context.Queue()
    writers = [
        context.Process(target=write_for_a_while, args=(each, barrier, results))
        for each in connects
    ]
    for writer in writers:
        writer.start()
    counts, waits = zip(*(results.get(timeout=120) for _ in writers), strict=True)
    for writer in writers:
        writer.join()
    return sum(counts) / SECONDS, min(counts) / sum(counts), max(waits)


@pytest.fixture
def writers(store_url, tmp_path):
    """Eight writers, each with its own key and home."""
    keys = [SecretKey.generate(f"writer{number}") for number in range(8)]
    with eventlog.init(store_url, key=keys[0]) as log:
        for key in keys[1:]:
            log.add_key(key.public)

    def connect(key):
        os.environ["EVLOG_HOME"] = str(tmp_path / key.public.name)
        log = eventlog.open(store_url, key=key)
        log.state()
        return lambda: log.append(Note("tick"))

    return [lambda key=key: connect(key) for key in keys]


def fairness(results):
    _, shares, waits = zip(*results, strict=True)
    return f"smallest share {min(shares):.0%}, longest wait {max(waits) * 1e3:.0f} ms"


@pytest.mark.parametrize("store_kind", ["sqlite", "directory"])
def test_eight_writers_against_one(duel, record, writers, store_kind):
    eight, one = [], []
    duel(lambda: eight.append(race(writers)), lambda: one.append(race(writers[:1])), 3)
    together, alone = (median(result[0] for result in each) for each in (eight, one))
    detail = f"{together:,.0f} against {alone:,.0f} commits/s; {fairness(eight)}"
    record(
        f"Eight writers on {store_kind}, against one",
        f"{together / alone:.2f}×",
        "≥ 0.5×" * (store_kind == "sqlite"),
        detail,
    )


@pytest.mark.parametrize("store_kind", ["postgres"])
def test_eight_writers_on_postgres(duel, record, writers, store_url):
    from psycopg.conninfo import conninfo_to_dict

    place = conninfo_to_dict(store_url.partition("?")[0])
    settings = {f"POSTGRES_{name.upper()}": value for name, value in place.items()}
    settings |= {
        "PERSISTENCE_MODULE": "eventsourcing.postgres",
        "POSTGRES_PASSWORD": os.environ["PGPASSWORD"],
    }
    Peer(**settings).application.close()

    def connect_peer():
        peer = Peer(**settings, CREATE_TABLE="no")
        return lambda: peer.append(1, 1)

    ours, theirs = [], []
    duel(lambda: ours.append(race(writers)), lambda: theirs.append(race([connect_peer] * 8)), 3)
    rate, peer_rate = (median(result[0] for result in each) for each in (ours, theirs))
    detail = f"eventsourcing: {peer_rate:,.0f} commits/s; {fairness(ours)}"
    record("Eight writers on PostgreSQL", f"{rate:,.0f}/s", "≥ 500/s", detail)


def test_a_blank_machines_first_claim(duel, record, store_url, store_kind, tmp_path):
    with eventlog.open(one_event_commits(tmp_path / "source", 10_000)) as source:
        source.push(store_url)
    environment = os.environ | {"EVLOG_KEY": default_key().reveal(), "EVLOG_LOG": store_url}
    homes = (tmp_path / f"blank-{number}" for number in range(99))

    def claim(home):
        command(tmp_path, "claim", "d", "--run", "r", env=environment | {"EVLOG_HOME": str(home)})

    claim(tmp_path / "warm")
    blank, warm = duel(lambda: claim(next(homes)), lambda: claim(tmp_path / "warm"), 5)
    work = f"A blank machine's first claim on 10,000 commits, over a warm one: {store_kind}"
    record(work, f"{blank / warm:.2f}×", "≤ 10×", f"{blank:.2f} against {warm:.2f} s")
