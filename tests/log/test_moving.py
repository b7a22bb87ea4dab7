"""Two users, each with a home and a workspace, while their log changes stores."""

import shutil

import pytest

import eventlog
from eventlog.chain.keys import SecretKey
from eventlog.events import DatasetDeclared, Note

KEY = SecretKey.generate("both")


@pytest.fixture
def url(tmp_path):
    return lambda name: f"file://{tmp_path / name}"


@pytest.fixture
def user(evlog, tmp_path, url, monkeypatch):
    monkeypatch.setenv("EVLOG_KEY", KEY.reveal())
    with eventlog.init(tmp_path / "ana", url=url("A")) as log:
        log.append(DatasetDeclared("d", 9))
    shutil.copytree(tmp_path / "ana", tmp_path / "bob")

    def run(name, line, status=0):
        monkeypatch.setenv("EVLOG_HOME", str(tmp_path / f"{name}-home"))
        monkeypatch.chdir(tmp_path / name)
        return evlog(line, status=status)

    return run


def claimed(user, name):
    return user(name, f"claim d --run {name} --json").json["shard"]


def test_the_advice_leads_through_every_move(user, url):
    for name in "BC":
        user("ana", f"push {url(name)} --switch")
    assert claimed(user, "ana") == 0
    assert f"has moved to {url('B')}" in user("bob", "status").err
    assert f"push {url('B')} --switch" in user("bob", "claim d --run bob", status=4).err
    assert f"push {url('C')} --switch" in user("bob", f"push {url('B')} --switch", status=4).err
    user("bob", f"push {url('C')} --switch")
    assert claimed(user, "bob") == 1


def test_following_to_another_address_is_refused(user, url):
    user("ana", f"push {url('B')} --switch")
    assert "and not to" in user("bob", f"push {url('typo')} --switch", status=3).err


def test_the_old_store_stays_closed_as_a_mirror_until_the_log_comes_back(user, url):
    user("ana", f"push {url('B')} --switch"), user("ana", f"push {url('A')}")
    user("bob", "claim d --run bob", status=4)
    user("ana", f"push {url('A')} --switch")
    assert [claimed(user, "bob"), claimed(user, "ana")] == [0, 1]


def test_a_repeated_switch_writes_nothing(user, url):
    first, again = (user("ana", f"push {url('B')} --switch --json").json for _ in range(2))
    assert (again["size"], again["added"]) == (first["size"], 0)


def test_a_switch_that_fails_leaves_the_old_store_open(user, url, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr("eventlog.workspace.Workspace.point_at", refuse)
        user("ana", f"push {url('B')} --switch", status=4)
    assert claimed(user, "bob") == 0
    user("ana", f"push {url('B')} --switch")
    assert claimed(user, "ana") == 1


def test_a_running_job_goes_along_with_its_workspace(user, url, tmp_path):
    user("ana", "status")
    with eventlog.open(tmp_path / "ana") as job:
        claim = job.claim("ana", "d").claim
        user("ana", f"push {url('B')} --switch")
        job.done(claim)
    assert user("ana", "replay --json").json["datasets"]["d"]["consumed"] == {"ana": [0]}


def test_a_job_elsewhere_is_told_how_to_follow_and_finish(user, url):
    claim = user("bob", "claim d --run bob --json").json["claim"]
    user("ana", f"push {url('B')} --switch")
    refusal = user("bob", f"done {claim}", status=4).err
    assert refusal.index("--switch") < refusal.index(f"evlog done {claim}")


def test_the_closed_store_can_stand_in_for_a_lost_one(user, url, tmp_path):
    user("ana", f"push {url('B')} --switch")
    shutil.rmtree(tmp_path / "B")
    user("ana", f"restore {url('A')} --to {url('C')} --accept")
    user("bob", f"restore {url('C')} --to {url('C')}")
    assert [claimed(user, "ana"), claimed(user, "bob")] == [0, 1]


def test_a_switch_back_into_the_workspace_names_no_folder(log, url, workspace):
    log.push(url("B"), switch=True)
    log.push(workspace / ".evlog/log.db", switch=True)
    log.append(Note("home again"))
    assert log.workspace.settings.store == "log.db"
