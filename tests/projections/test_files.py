import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import eventlog
from eventlog.events import CursorMoved, DatasetDeclared, Note, ShardsConsumed, ShardsReady
from eventlog.projections.jsonstyle import detect_style, dump


@pytest.fixture
def registry(log, workspace):
    log.append(DatasetDeclared("d", 9), ShardsConsumed("d", [0], "r"), CursorMoved("d", 1))
    log.write_files()
    return workspace / "training_usage.json"


def usage(path):
    return json.loads(path.read_text())["usage"]


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document, indent=2))


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(suppress_health_check=list(HealthCheck), derandomize=True, deadline=None)
@given(
    extra=values,
    indent=st.sampled_from([None, 0, 1, 2, 4, "\t"]),
    separators=st.sampled_from([None, (",", ":"), (", ", ": "), (" , ", " : ")]),
    ensure_ascii=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n"]),
    end=st.sampled_from(["", "\n"]),
)
def test_whatever_json_dump_wrote_is_written_again(extra, newline, end, **options):
    document = {"notes": 'a: "b", c', "usage": {"d": {"r": [0, 1], "s": []}}, "extra": extra}
    text = (json.dumps(document, **options) + end).replace("\n", newline)
    assert dump(json.loads(text), detect_style(text)) == text.encode()


def test_nothing_is_written_until_the_first_replay(log, workspace):
    log.append(DatasetDeclared("d", 9), CursorMoved("d", 1))
    assert [path.name for path in workspace.iterdir()] == [".evlog"]


def test_a_write_refreshes_only_the_files_that_it_changes(log, registry, workspace):
    inode = registry.stat().st_ino
    log.append(CursorMoved("d", 3), ShardsReady("d", [0, 1, 2]), Note("x"))
    assert (workspace / "d__train_cursor.json").read_text() == '{"next_index": 3}'
    assert (workspace / "d__ready.json").read_text() == '{"done": [0, 1, 2]}'
    assert registry.stat().st_ino == inode


def test_the_registry_lists_plans_and_claims_until_they_fail(log, registry):
    plan, claim = log.plan("p", {"d": 2}), log.claim("c", "d")
    assert usage(registry) == {"d": {"r": [0], "p": [1, 2], "c": [3]}}
    for each in (plan, claim):
        log.fail(each.claim, "abandoned")
    assert usage(registry) == {"d": {"r": [0]}}


def test_an_old_or_reformatted_file_is_merely_stale(log, evlog, registry):
    old = json.loads(registry.read_text())
    log.append(ShardsConsumed("d", [5], "r"))
    registry.write_text(json.dumps(old, indent=7, sort_keys=True), "utf-16")
    assert "stale" in evlog("replay --check", status=1).out
    evlog("claim d --run r")
    assert usage(registry) == {"d": {"r": [0, 1, 5]}}
    evlog("replay --check")


@pytest.mark.parametrize("text", ['{"usage": {"d": {"x": [4]}}}', "{ half an edit"])
def test_a_hand_edit_is_kept_and_stops_shards_being_handed_out(evlog, registry, text):
    registry.write_text(text)
    assert "edited by hand" in evlog("append shards.consumed dataset=d shards=7 run=r").err
    assert "hand edit:  training_usage.json" in evlog("status").out
    for command in ("replay", "claim d --run r", "plan d=1 --run r"):
        assert "evlog import training_usage.json" in evlog(command, status=3).err
    assert registry.read_text() == text
    evlog("replay --force")
    assert usage(registry) == {"d": {"r": [0, 7]}}


def test_import_adopts_the_difference_from_the_version_that_was_edited(log, evlog, registry):
    in_the_editor = json.loads(registry.read_text())
    log.append(ShardsConsumed("d", [5], "meanwhile"))
    in_the_editor["usage"]["d"]["by-hand"] = [7]
    in_the_editor["notes"] = "added by hand"
    registry.write_text(json.dumps(in_the_editor))
    assert not evlog("import training_usage.json").err
    assert usage(registry) == {"d": {"r": [0], "by-hand": [7], "meanwhile": [5]}}
    assert json.loads(registry.read_text())["notes"] == "added by hand"
    evlog("claim d --run r")


def test_an_edited_cursor_file_is_adopted(log, evlog, registry, workspace):
    cursor = workspace / "d__train_cursor.json"
    cursor.write_text('{"next_index": 4}')
    evlog("claim d --run r", status=3)
    evlog("import d__train_cursor.json")
    cursor.write_text('{"next_index": 2}')
    evlog("import d__train_cursor.json --reason 'ran out of memory'")
    assert (log.show().data.cause, log.claim("r", "d").shard) == ("out-of-memory", 2)


def test_a_users_own_file_is_not_overwritten_by_the_first_replay(log, evlog, workspace):
    (workspace / "training_usage.json").write_text('{"usage": {"d": {"r": [0]}}}')
    evlog("replay", status=3)
    evlog("import training_usage.json")
    log.append(ShardsConsumed("d", [1], "r"))
    evlog("replay")
    assert (workspace / "training_usage.json").read_text() == '{"usage": {"d": {"r": [0, 1]}}}'


def test_an_earlier_state_goes_only_to_another_folder(evlog, registry, workspace):
    for options in ("", "--out ."):
        evlog(f"replay --at 1 {options}", status=2)
    evlog("replay --at 1 --out old")
    assert (usage(workspace / "old" / registry.name), usage(registry)) == ({}, {"d": {"r": [0]}})


def move_files(workspace, **names):
    edit(workspace / ".evlog" / "settings.json", lambda settings: settings["files"].update(names))


@pytest.mark.parametrize("name", ["../../up", "/etc/passwd", "..", "ខ្មែរ" * 30, "a b%2F"])
def test_a_name_cannot_lead_out_of_its_folder(log, workspace, name):
    move_files(workspace, cursor="state/{dataset}/cursor.json")
    with eventlog.open(workspace) as moved:
        moved.append(DatasetDeclared(name, 3), CursorMoved(name, 1))
        moved.write_files()
    assert len(list(workspace.glob("state/*/cursor.json"))) == 1


@pytest.mark.parametrize("path", ["../usage.json", "/tmp/usage.json", ".git/hooks/pre-commit"])
def test_settings_cannot_lead_out_of_the_workspace(log, evlog, workspace, path):
    move_files(workspace, registry=path)
    assert "not a file inside the workspace" in evlog("replay", status=2).err
