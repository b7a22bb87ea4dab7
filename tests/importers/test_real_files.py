"""The users' own files, read in place."""

import json
import shutil

import pytest

from tests.support import shared


@pytest.fixture(params=["history first", "registry first"])
def imported(request, log, evlog):
    names = ["khmer_history.txt", "training_usage.json"]
    for name in names if request.param == "history first" else names[::-1]:
        evlog("import", shared(f"real/{name}"))
    evlog("replay")


def files_in(workspace):
    return {path.name: path.read_bytes() for path in workspace.glob("*.json")}


def test_replay_gives_the_files_back(imported, workspace, evlog, home):
    expected = {
        "training_usage.json": shared("real/training_usage.json").read_bytes(),
        "khmer_base_v1__train_cursor.json": b'{"next_index": 0}',
        "khmer_base_v1__ready.json": b'{"done": [0, 1, 2, 3, 4, 5]}',
    }
    assert files_in(workspace) == expected
    for name in expected:
        (workspace / name).unlink()
    shutil.rmtree(home / "cache")
    evlog("replay")
    assert files_in(workspace) == expected


def test_the_state(imported, evlog):
    datasets = evlog("replay --json").json["datasets"]
    speech = datasets["khmer_base_v1"]
    assert (speech["shards"], speech["pass"], speech["cursor"]) == (6, 2, 0)
    for reset, word in zip(speech["resets"], ("Hydra", "find_unused", "static_graph"), strict=True):
        assert word in reset["reason"]
    assert sum(len(shards) for d in datasets.values() for shards in d["consumed"].values()) == 112
    held_out = {name: d["held_out"] for name, d in datasets.items() if d["held_out"]}
    assert held_out == {"fineweb": [54], "fineweb-edu": [163]}


def test_each_line_is_kept_and_nothing_is_invented(imported, log):
    lines = [line for line in shared("real/khmer_history.txt").read_text().splitlines() if line]
    origins = {
        entry.data.meta["line"]: entry.imported
        for entry in log.events()
        if entry.imported and entry.data.meta
    }
    assert [origin.text for origin in origins.values()] == lines[::-1]
    assert not any(origin.author or origin.time or origin.ref for origin in origins.values())


def test_the_state_after_each_line(imported, log):
    last_event = {e.data.meta["line"]: e.seq for e in log.events() if e.imported and e.data.meta}
    states = {
        line: log.replay(at=seq).datasets.get("khmer_base_v1") for line, seq in last_event.items()
    }
    assert [states[line].cursor for line in range(35, 48)] == [
        1,
        2,
        0,
        1,
        0,
        1,
        0,
        1,
        2,
        3,
        4,
        5,
        0,
    ]
    assert [states[line].ready for line in range(16, 24)] == [None, [], [], [0], [], [], [], [0]]
    assert (states[46].pass_, states[47].pass_) == (1, 2)


def test_what_is_refused_afterwards(imported, evlog):
    consume = "append shards.consumed dataset=fineweb-edu run=v5"
    assert "consumed by v3-kd1" in evlog(consume, "shards=11", status=3).err
    assert "is held out" in evlog(consume, "shards=163", status=3).err
    evlog("append cursor.moved dataset=khmer_base_v1 to=3")
    assert "`reason`" in evlog("append cursor.reset dataset=khmer_base_v1 to=0", status=2).err
    assert "evlog reset" in evlog("append cursor.moved dataset=khmer_base_v1 to=1", status=3).err


@pytest.mark.parametrize(
    ("run", "keys"), [("v5", ("fineweb-edu", "v5")), ("v4", ("v4", "fineweb-edu"))]
)
def test_an_append_changes_just_its_own_entry(imported, evlog, workspace, run, keys):
    before = files_in(workspace)
    evlog(f"append shards.consumed dataset=fineweb-edu shards=31 run={run}")
    old, new = before.pop("training_usage.json"), files_in(workspace)
    text = new.pop("training_usage.json")
    expected = json.loads(old)
    expected["usage"][keys[0]].setdefault(keys[1], []).append(31)
    assert (text.decode(), new) == (json.dumps(expected, indent=2), before)


def test_importing_again_adds_nothing(imported, evlog):
    evlog("append shards.consumed dataset=fineweb-edu shards=31 run=v5")
    for name in ("khmer_history.txt", "training_usage.json", "training_usage_pasted.txt"):
        assert evlog("import --json", shared(f"real/{name}")).json["added"] == 0


def test_planning_from_the_registry(imported, evlog):
    assert (
        "dataset.declared dataset=fineweb-edu"
        in evlog("plan fineweb-edu=10 --run v5", status=3).err
    )
    evlog("append dataset.declared dataset=fineweb-edu shards=164")
    evlog("plan fineweb-edu=133 --run v5", status=5)
    first = evlog("plan fineweb-edu=10 --run v5 --json").json["shards"]["fineweb-edu"]
    rest = evlog("plan fineweb-edu=122 --run v6 --json").json["shards"]["fineweb-edu"]
    assert (first, rest) == (list(range(31, 41)), list(range(41, 163)))
    evlog("plan fineweb-edu=1 --run v7", status=5)
    evlog("plan fineweb-edu:163 --run v7 --reuse anyway", status=3)
