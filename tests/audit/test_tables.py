import csv
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from eventlog.audit import tables
from eventlog.events import Note
from tests.reports.example import tell_story
from tests.support import ROOT


def test_the_tables(log):
    abandoned, newest = tell_story(log)
    assert log.sql("select count(*) from EVENTS").rows == [(log.state().size,)]
    assert dict(log.sql("select state, count(*) from shards group by 1").rows) == {
        "consumed": 31,
        "claimed": 1,
        "planned": 4,
        "not-ready": 1,
        "held-out": 3,
        "free": 8,
    }
    assert log.sql("select from_shard, shards, cause from resets limit 1").records() == [
        {"from_shard": 4, "shards": "0-3", "cause": "hydra-override"}
    ]
    assert log.sql("select checkpoint from checkpoints where abandoned").rows == [(abandoned,)]
    query = "select checkpoint, seed from runs join uses using (run) where partial = ?"
    assert log.sql(query, [1]).rows == [(newest, "11")]
    query = "select value from events, json_each(data, '$.shards') where summary like '%held out%'"
    assert log.sql(query).rows == [(45,), (46,), (47,)]


@pytest.mark.parametrize(
    "query",
    [
        "delete from events",
        "with x as (select 1) insert into runs (run) select * from x",
        "update sqlite_master set name = 'x'",
        "create temp table t (a)",
        "attach 'made.db' as other",
        "vacuum into 'made.db'",
        "pragma query_only = off",
        "select load_extension('made.db')",
        "select 1; select 2",
        "selec",
        "select '\0'",
        "-- nothing",
    ],
)
def test_a_query_can_only_read(log, evlog, query):
    assert "error:" in evlog("sql --", query, status=2).err
    assert not Path("made.db").exists()


def test_an_endless_result_is_refused(log, evlog, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 10)
    query = "with recursive n(i) as (select 1 union all select i + 1 from n) select * from n"
    assert "LIMIT" in evlog("sql", query, status=2).err


def test_text_stays_text(log, evlog):
    text = "=cmd|'; drop table events; --\x1b[2J\n\""
    log.append(Note(text))
    query = "select summary, -1, x'00ff' as b, 2 as b from events where seq = 1"
    assert evlog("sql --json", query).json == [{"summary": text, "-1": -1, "b": "00ff", "b_4": 2}]
    [_, row] = csv.reader(evlog("sql --csv", query).out.splitlines())
    assert row == ["'=cmd|'; drop table events; --\\x1b[2J\\n\"", "-1", "00ff", "2"]
    assert "\x1b" not in evlog("sql", query).out


def test_saving(log, evlog):
    evlog("sql --save tables.db")
    with closing(sqlite3.connect("tables.db")) as saved:
        assert saved.execute("select type from events").fetchall() == [("log.created",)]
    evlog("sql --save .evlog/log.db", status=2)
    evlog("sql --save nowhere/tables.db", status=4)
    assert log.verify().size == 1


def test_the_manual_lists_every_column(evlog):
    manual = (ROOT / "docs/audit.md").read_text().splitlines()
    for table, columns in evlog("sql --json").json.items():
        [row] = [line for line in manual if line.startswith(f"| `{table}` |")]
        assert [column for column in columns if f"`{column}`" not in row] == []


def test_saving_replaces_only_its_own_file(log, evlog, workspace):
    evlog("sql --save tables.db"), evlog("sql --save tables.db")
    with closing(sqlite3.connect("tables.db")) as connection:
        connection.execute("create table mine (x)")
    (workspace / "model.pt").write_text("weights")
    for name in ("tables.db", "model.pt"):
        before = (workspace / name).read_bytes()
        assert "besides evlog's tables" in evlog("sql --save", name, status=2).err
        assert (workspace / name).read_bytes() == before
