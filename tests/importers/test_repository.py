import time

import pytest

from tests.importers.repository import Repository


def test_a_repositorys_files_supply_what_its_messages_leave_out(log, evlog, repository, workspace):
    def commit(subject, cursor=None, ready=None, usage=None):
        files = {"x__a__train_cursor": cursor, "x__a__ready": ready, "training_usage": usage}
        keys = dict(zip(files, ("next_index", "done", "usage"), strict=True))
        repository.commit(subject, **{n: {keys[n]: v} for n, v in files.items() if v is not None})

    commit("Upload files", ready=[0, 1, 2], usage={"web": {"r": [0, 1]}})
    commit("update cursor", cursor=2)
    commit("Reset the cursor: preempted", cursor=1)
    repository.commit("oops", training_usage="{broken")
    commit("Update x__a__ready.json", ready=[0, 1], usage={"web": {"r": [0], "s": [2]}})
    out = evlog("import", repository.folder).out
    assert "training_usage.json was passed over" in out
    assert "lost web/1 of r, which stays used" in out
    commit("bot", cursor=2, usage={"web": {"r": [0], "s": [2, 3]}})
    evlog("import", repository.folder)
    state = log.state()
    assert (state.datasets["a"].cursor, state.datasets["a"].ready) == (2, [0, 1])
    assert [(r.from_, r.to, r.reason) for r in state.datasets["a"].resets] == [(2, 1, "preempted")]
    assert state.datasets["web"].consumed == {"r": [0, 1], "s": [2, 3]}
    assert "Nothing new" in evlog("import", repository.folder).out


def test_a_folder_that_is_no_repository(log, evlog, tmp_path, repository):
    for folder in (tmp_path, repository.folder):
        assert "git cannot read" in evlog("import", folder, status=2).err


def test_the_files_that_evlog_wrote_change_nothing(log, evlog, workspace):
    repository = Repository(workspace, is_live=True)
    evlog("append dataset.declared dataset=web shards=20")
    evlog("append shards.ready dataset=web shards=0-9")
    evlog("replay")
    claim = evlog("plan web=5 --run v1 --json").json["claim"]
    repository.commit("plan v1")
    evlog(f"fail {claim} --reason 'never started'")
    evlog("append cursor.moved dataset=web to=3")
    repository.commit("train shard cursor -> 3")
    evlog("reset web --to 0 --reason oom")
    evlog("append shards.ready dataset=web shards=10")
    evlog("append shards.unready dataset=web shards=4 reason=corrupt")
    before = log.state().datasets
    assert "warning" not in evlog("import .").out
    assert log.state().datasets == before
    for to in (1, 2, 3):  # an older script takes over, and reaches a value that evlog wrote
        repository.commit("bot", web__train_cursor={"next_index": to})
    evlog("import .")
    assert log.state().datasets["web"].passed == [0, 1, 2]


@pytest.mark.parametrize("first", ["--format=%s", "--graph"])
def test_a_history_with_a_merge_is_the_same_in_every_form(log, evlog, load, repository, first):
    repository.commit("shards manifest for a (6 shards)")
    repository.git("branch", "side")
    for number in (1, 2, 3):
        repository.commit(f"cursor -> {number}")
        repository.git("checkout", "-q", "side")
        repository.commit(f"side {number}")
        repository.git("checkout", "-q", "-")
    repository.git("merge", "-q", "--no-ff", "--no-edit", "side")
    assert "Added 8 events" in load(repository.git("log", first)).out
    assert "Nothing new" in evlog("import", repository.folder).out
    assert log.state().datasets["a"].cursor == 3


@pytest.mark.parametrize("other", ["a__val_cursor", "backup/a__train_cursor", "cursor"])
def test_another_cursor_file_is_not_the_datasets(log, evlog, repository, other):
    repository.commit("one", a__train_cursor={"next_index": 2})
    repository.commit("two", **{other: {"next_index": 5}})
    assert f"{other}.json was passed over" in evlog("import", repository.folder).out
    assert log.state().datasets["a"].cursor == 2


def test_a_cursor_file_can_move(log, evlog, repository):
    repository.commit("one", a__train_cursor={"next_index": 2})
    repository.git("rm", "-q", "a__train_cursor.json")
    repository.commit("two", **{"state/a__train_cursor": {"next_index": 3}})
    evlog("import", repository.folder)
    assert log.state().datasets["a"].cursor == 3


def test_a_folder_for_each_dataset(log, evlog, repository):
    repository.commit("one", **{"a/cursor": {"next_index": 4}, "b/cursor": {"next_index": 1}})
    assert (
        "both a/cursor.json and b/" in evlog("import --dataset c", repository.folder, status=2).err
    )
    evlog("import --dataset a --dataset b", repository.folder)
    assert {name: d.cursor for name, d in log.state().datasets.items()} == {"a": 4, "b": 1}


def test_a_script_that_takes_over_in_the_next_pass_is_no_echo(log, evlog, workspace):
    repository = Repository(workspace, is_live=True)
    evlog("append dataset.declared dataset=d shards=3"), evlog("replay")
    for to in (1, 2, 0):
        evlog(f"append cursor.moved dataset=d to={to}")
    repository.commit("evlog's files")
    for to in (1, 2):
        repository.commit("bot", d__train_cursor={"next_index": to})
    assert "goes on from there" in evlog("import .").out
    assert log.state().datasets["d"].passed == [0, 1]


def test_a_subject_counts_where_the_cursor_file_was_not_committed(log, evlog, repository):
    repository.commit("one", d__train_cursor={"next_index": 3})
    repository.commit("Reset cursor to 1 (OOM)")
    repository.commit("Reset cursor to 0 for validation", d__val_cursor={"next_index": 0})
    assert "last said 3" in evlog("import", repository.folder).out
    assert log.state().datasets["d"].passed == [0]


def test_a_commit_after_a_failure_can_say_that_it_trained(log, evlog, repository):
    evlog("append dataset.declared dataset=d shards=3")
    log.fail(log.claim("r", "d").claim, "oom")
    repository.day = int(time.time()) - 1786000000 + 60
    repository.commit("it trained after all", usage={"usage": {"d": {"r": [0]}}})
    evlog("import", repository.folder)
    assert log.state().datasets["d"].consumed == {"r": [0]}


def test_commits_in_one_second_keep_their_order_across_a_merge(log, evlog, repository):
    def commit(subject):
        repository.day = 0
        repository.commit(subject)

    commit("shards manifest for a (9 shards)")
    for to in range(1, 7):
        commit(f"cursor -> {to}")
    repository.git("checkout", "-qb", "side", "HEAD~4"), commit("side")
    repository.git("checkout", "-q", "-")
    repository.git("merge", "-q", "--no-ff", "--no-edit", "side")
    assert "warning" not in evlog("import", repository.folder).out


def test_a_merge_that_drops_a_reset_undoes_it(log, evlog, repository):
    repository.commit("one", d__train_cursor={"next_index": 1})
    repository.git("branch", "side")
    repository.commit("two", d__train_cursor={"next_index": 3})
    repository.git("checkout", "-q", "side")
    repository.commit("Reset cursor to 0 for a test", d__train_cursor={"next_index": 0})
    repository.git("checkout", "-q", "-")
    repository.git("merge", "-q", "-X", "ours", "--no-edit", "side")
    evlog("import", repository.folder)
    assert log.state().datasets["d"].passed == [0, 1, 2]


def test_a_removal_counts_after_the_ready_file_was_imported(log, evlog, repository):
    repository.commit(
        "one", d__ready={"done": [0, 1, 2]}, **{"tests/usage": {"usage": {"toy": {}}}}
    )
    evlog("import", repository.folder / "d__ready.json"), evlog("import", repository.folder)
    repository.commit("two", d__ready={"done": [0, 2]})
    evlog("import", repository.folder)
    assert {name: d.ready for name, d in log.state().datasets.items()} == {"d": [0, 2]}
