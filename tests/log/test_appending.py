import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import eventlog
from eventlog import Refused
from eventlog.events import CursorMoved, Custom, DatasetDeclared, Note


def test_a_repeat_returns_the_first_result_even_where_rules_would_now_refuse(log, evlog):
    log.append(DatasetDeclared("d", 6))
    command = "append shards.consumed dataset=d shards=0 run=r --idempotency-key k --json"
    first = evlog(command, "--expect-size=2")
    log.append(Note("later"))
    assert evlog(command, "--expect-size=2").out == first.out
    assert "another request" in evlog(command.replace("=0", "=1"), status=3).err
    assert log.state().size == 4


def test_the_request_is_what_was_asked_before_a_wrap_was_derived(log):
    log.append(DatasetDeclared("d", 2), CursorMoved("d", 1))
    receipts = [log.append(CursorMoved("d", 0), idempotency_key="k") for _ in range(2)]
    assert [(r.repeated, r.events[0].data.wrap) for r in receipts] == [(False, True), (True, True)]


def test_expect_size(log):
    with pytest.raises(Refused, match="holds 1 events"):
        log.append(Note("x"), expect_size=0)
    assert log.append(Note("x"), expect_size=1).size == 2


def test_a_state_is_not_changed_by_later_events(log):
    log.append(DatasetDeclared("d", 6), CursorMoved("d", 1))
    before = log.state()
    log.append(CursorMoved("d", 4))
    assert (before.datasets["d"].cursor, before.datasets["d"].passed) == (1, [0])


def test_a_commit_of_several_megabytes_reads_back(log):
    log.append(*(Note("x" * 50_000 + str(n)) for n in range(80)))
    assert log.verify().commits == 2
    assert log.show(80).data.text.endswith("79")


def write_many(log, writer, count=40):
    for number in range(count):
        log.append(Custom("x.tick", {"writer": writer, "number": number}))


def open_and_write(folder, writer):
    with eventlog.open(folder) as log:
        write_many(log, writer)


def assert_all_there(log, writers):
    ticks = [(entry.data["writer"], entry.data["number"]) for entry in log.events(type="x.tick")]
    assert sorted(ticks, key=lambda tick: tick[0]) == [
        (w, n) for w in range(writers) for n in range(40)
    ]
    assert log.verify().size == len(ticks) + 1


def test_eight_processes_lose_nothing_and_fork_nothing(log, workspace):
    with multiprocessing.get_context("spawn").Pool(8) as pool:
        pool.starmap(open_and_write, [(workspace, writer) for writer in range(8)])
    assert_all_there(log, 8)


def test_one_handle_serves_threads(log):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda writer: write_many(log, writer), range(6)))
    assert_all_there(log, 6)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_one_handle_serves_forks_made_while_a_thread_writes(log):
    with ThreadPoolExecutor(1) as pool:
        busy, children = pool.submit(write_many, log, 0), []
        for writer in range(1, 5):
            if not (child := os.fork()):
                try:
                    write_many(log, writer)
                finally:
                    os._exit(0)
            children.append(child)
        busy.result()
    for child in children:
        os.waitpid(child, 0)
    assert_all_there(log, 5)
