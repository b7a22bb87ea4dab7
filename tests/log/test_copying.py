import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import eventlog
from eventlog.events import Note
from tests.forge import WRITER, sample
from tests.support import shared


def test_the_format_vector_verifies_clones_and_replays(evlog, workspace):
    vector = shared("vectors/format1.jsonl")
    assert evlog("verify --json", vector).json["size"] == 11
    evlog("clone", vector, ".")
    assert evlog("export").out.encode() == vector.read_bytes()
    speech = evlog("replay --json").json["datasets"]["speech"]
    assert (speech["cursor"], speech["ready"], speech["held_out"]) == (1, [0, 1, 2], [3])
    assert speech["consumed"] == {"v1": [0]}
    evlog("replay")
    usage = json.loads((workspace / "training_usage.json").read_text())["usage"]
    assert usage == {"speech": {"v1": [0], "holdout": [3]}}


def test_a_newer_event_verifies_and_copies_but_stops_replay_and_append(
    evlog, tmp_path, monkeypatch
):
    newer = sample().commit(WRITER, ("shards.teleported", {"dataset": "d"}))
    (tmp_path / "newer").write_bytes(newer.export)
    evlog("clone", tmp_path / "newer", ".")
    monkeypatch.setenv("EVLOG_KEY", WRITER.secret)
    assert "newer evlog" in evlog("verify").out
    assert "shards.teleported" in evlog("log").out
    assert evlog("export").out.encode() == newer.export
    assert evlog("replay --json --at 7").json["size"] == 8
    for command in ("replay", "status", "append note text=x", "claim d --run r"):
        assert "written by a newer evlog" in evlog(command, status=1).err


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('evlog', '0099_future')",
        "PRAGMA user_version = 99",
    ],
)
def test_a_database_from_a_newer_release_is_refused_untouched(log, evlog, workspace, statement):
    database = workspace / ".evlog" / "log.db"
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute(statement)
    before = database.read_bytes()
    for command in ("status", "append note text=x", "verify"):
        assert "newer evlog" in evlog(command, status=1).err
    assert database.read_bytes() == before


def test_a_teammates_clone_is_told_where_the_log_lives(
    log, evlog, workspace, tmp_path, monkeypatch
):
    teammate = tmp_path / "teammate"
    (teammate / ".evlog").mkdir(parents=True)
    shutil.copy(workspace / ".evlog" / "settings.json", teammate / ".evlog")
    monkeypatch.chdir(teammate)
    for command in ("status", "init"):
        assert str(workspace) in evlog(command, status=4).err
    evlog("clone", workspace, ".")
    assert evlog("head").out == log.head()


def test_a_mirror_is_never_rewritten(log, evlog, tmp_path):
    mirror = tmp_path / "mirror.db"
    assert evlog("push --json", mirror).json["added"] == 1
    assert evlog("push --json", mirror).json["added"] == 0
    with eventlog.open(mirror) as ahead:
        ahead.append(Note("only there"))
    assert "a newer copy" in evlog("push", mirror, status=3).err
    with (
        eventlog.init(tmp_path / "other") as other,
        pytest.raises(eventlog.WrongHistory, match="another log"),
    ):
        other.push(mirror)
    assert evlog("verify --json --log", mirror).json["size"] == 2


@pytest.fixture
def damaged(log, workspace, tmp_path):
    for text in ("one", "two", "three"):
        log.append(Note(text))
    log.push(tmp_path / "mirror.db")
    log.close()
    database = workspace / ".evlog" / "log.db"
    database.write_bytes(database.read_bytes().replace(b'"two"', b'"2.0"'))
    return database.read_bytes()


def test_restoring_from_a_mirror_keeps_the_evidence(evlog, damaged, workspace, tmp_path):
    assert "evlog restore" in evlog("verify", status=1).err
    evlog("restore", tmp_path / "mirror.db")
    assert evlog("append note text=four --json").json["size"] == 5
    [evidence] = (workspace / ".evlog").glob("log.db.damaged-*[0-9]")
    assert evidence.read_bytes() == damaged


def test_the_valid_start_can_be_saved_and_adopted_on_purpose(evlog, damaged):
    assert not evlog("export", status=1).out
    assert "event 2" in evlog("export --salvage -o valid.jsonl").err
    assert "--accept" in evlog("restore valid.jsonl", status=3).err
    evlog("restore valid.jsonl --accept")
    assert evlog("append note text=again --json").json["size"] == 3


def test_once_damage_is_found_nothing_more_is_written(evlog, damaged):
    found = evlog("verify --json", status=1).json
    assert (found["ok"], f"at event {found['seq']}" in found["error"]) == (False, True)
    for command in ("append note text=more", "status"):
        assert "damaged" in evlog(command, status=1).err


def test_a_missing_database_is_named(log, evlog, workspace):
    log.close()
    (workspace / ".evlog/log.db").unlink()
    assert "evlog restore" in evlog("status", status=4).err


def test_an_older_copy_says_so_when_asked(log, evlog, tmp_path):
    log.push(tmp_path / "mirror.db")
    log.append(Note("newer"))
    assert "this copy is behind" in evlog("audit --log", tmp_path / "mirror.db").err
    assert not evlog("audit").err
