"""Cuts, swaps and forks, which only a remembered seal can show."""

import shutil

import pytest

import eventlog
from eventlog import Refused, WrongHistory
from eventlog.events import Note
from tests.forge import ADMIN, WRITER, sample


@pytest.fixture
def database(log, workspace):
    log.append(Note("one"))
    log.close()
    return workspace / ".evlog" / "log.db"


def test_a_restored_backup_is_refused_until_it_is_accepted(log, evlog, database, tmp_path):
    shutil.copy(database, tmp_path / "backup")
    log.append(Note("two"))
    log.close()
    shutil.copy(tmp_path / "backup", database)
    for command in ("verify", "replay", "status", "log", "append note text=x", "export"):
        result = evlog(command, status=1)
        assert "event 2 and all after it are missing" in result.err
        assert result.err.count("sealed by") == 2
        assert not result.out
    evlog("verify --accept")
    assert log.append(Note("again")).size == 3


def test_an_open_handle_notices_a_replaced_database(log, database, tmp_path):
    shutil.copy(database, tmp_path / "backup")
    log.append(Note("two"))
    for stale in database.parent.glob("log.db-[ws]*"):
        stale.unlink()
    (tmp_path / "backup").replace(database)
    with pytest.raises(WrongHistory):
        log.append(Note("lost"))


@pytest.mark.parametrize("swapped", ["log.db", "."])
def test_a_swapped_log_is_refused(evlog, database, tmp_path, swapped):
    eventlog.init(tmp_path / "other").close()
    source, target = tmp_path / "other" / ".evlog" / swapped, database.parent / swapped
    shutil.copytree(source, target, dirs_exist_ok=True) if swapped == "." else shutil.copy(
        source, target
    )
    for command in ("verify", "replay", "status"):
        assert "swapped for another log" in evlog(command, status=1).err


def test_the_settings_catch_a_swap_for_a_user_who_remembers_nothing(
    evlog, database, home, tmp_path
):
    eventlog.init(tmp_path / "other").close()
    shutil.copy(tmp_path / "other" / ".evlog" / "log.db", database)
    shutil.rmtree(home)
    assert "settings say" in evlog("replay", status=1).err


def test_init_starts_a_location_afresh(evlog, database):
    shutil.rmtree(database.parent)
    evlog("init")
    assert evlog("verify --json").json["size"] == 1


def test_an_older_copy_is_read_but_not_written_until_it_is_brought_up_to_date(log, tmp_path):
    with eventlog.clone(".", tmp_path / "copy") as copy:
        log.append(Note("one"))
        assert "older copy" in " ".join(copy.verify().notes)
        with pytest.raises(Refused, match="would fork"):
            copy.append(Note("two"))
        assert log.push(tmp_path / "copy").added == 1
        assert copy.append(Note("two")).size == 3


def test_a_fork_elsewhere_is_reported_with_both_seals(evlog, tmp_path):
    (tmp_path / "a").write_bytes(sample().note_by(WRITER, "a").export)
    (tmp_path / "b").write_bytes(sample().note_by(WRITER, "b").note_by(ADMIN).export)
    evlog("clone", tmp_path / "a", tmp_path / "clone")
    error = evlog("verify", tmp_path / "b", status=1).err
    assert "has forked" in error
    assert error.count("sealed by") == 2


def test_a_stranger_relies_on_trust_and_head(evlog, tmp_path):
    whole, file, seal = sample().note_by(ADMIN), tmp_path / "log.jsonl", tmp_path / "seal"
    file.write_bytes(whole.export)
    seal.write_text(whole.note, "utf-8")
    assert "--trust" in evlog("verify", file).out
    for anchor in (ADMIN.public, whole.leaves[0].hex()):
        assert "note:" not in evlog("verify", file, "--trust", anchor, "--head", seal).out
    for anchor in (WRITER.public, "0" * 64):
        evlog("verify", file, "--trust", anchor, status=1)
    for other in (sample(), sample().note_by(WRITER), sample("1" * 32).note_by(ADMIN)):
        file.write_bytes(other.export)
        evlog("verify", file)
        evlog("verify", file, "--head", seal, status=1)
