import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eventlog.audit.notes import counts_in

RUNS = ["v1", "v2", "v2-ft1", "v3_ft2-smoke", "Ablation", "ខ្មែរ"]


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ("ft-1 (27 shards) and FT 2 smoke (19 shards)", [("v2-ft1", 27), ("v3_ft2-smoke", 19)]),
        ("v1: 1,200 shards; v2 used 1 shard.", [("v1", 1200), ("v2", 1)]),
        ("12 shards were consumed by v1", [("v1", 12)]),
        ("3 shards for v1 and 4 shards for v2", [("v1", 3), ("v2", 4)]),
        ("the ablation trained on 5 of 60 shards", [("Ablation", 5)]),
        ("v2-ft1 was a 9-shard run", [("v2-ft1", 9)]),
        ("ខ្មែរ (៥ shards)", [("ខ្មែរ", 5)]),
        ({"v1": "7 shards", "rest": ["v2 = 8 shards"]}, [("v1", 7), ("v2", 8)]),
        ("v1 (steps 1901-3800, 498073600 tokens)", []),
        ("v1 is done. The bucket has 164 shards", []),
        ("v1 will take the next 10 shards", []),
        ("v1 used ~30 shards", []),
        ("v2 = v1 plus 4 shards", []),
        ("v1 used 0-4 shards", []),
        ("v1 came first; web has 164 shards", []),
        ("v1 trained on web, which has 164 shards", []),
        ("v10 (3 shards)", []),
        (None, []),
    ],
)
def test_counts(notes, expected):
    assert [(s.run, s.count) for s in counts_in(notes, RUNS, ["web"])] == expected


@pytest.mark.parametrize("notes", ["v1 used 3 web shards", "v1 took 3 shards of web"])
def test_a_count_may_be_of_one_dataset(notes):
    assert [(s.run, s.dataset, s.count) for s in counts_in(notes, RUNS, ["web"])] == [
        ("v1", "web", 3)
    ]


def test_a_spelling_that_two_runs_share_names_neither():
    assert not list(counts_in("v0 then ft (3 shards)", ["v0", "a-ft", "b-ft"], []))


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*RUNS, "3", "²", " shards", " of ", "(", ".", " ", "web"])))
def test_any_notes_can_be_read(parts):
    assert all(said.run in RUNS for said in counts_in("".join(parts), RUNS, ["web"]))
