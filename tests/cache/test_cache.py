import random
import shutil

import pytest

import eventlog
from eventlog.chain.merkle import root_of
from eventlog.events import DatasetDeclared, Note
from eventlog.stores.sqlite import SqliteStore


@pytest.fixture
def trained(log):
    log.append(DatasetDeclared("d", 50), *(Note(str(n)) for n in range(600)), idempotency_key="k")
    claims = [log.claim("r", "d").claim for _ in range(5)]
    for step, claim in enumerate(claims, 1):
        log.done(claim, step=step)
    log.show(0)
    log.close()
    return claims


def assert_sound(workspace, claims):
    with eventlog.open(workspace) as log:
        assert log.state() == log.replay()
        assert all(log.done(claim).repeated for claim in claims)
        assert [entry.seq for entry in log.events()] == list(range(log.state().size))


@pytest.mark.parametrize("harm", ["delete", "empty", "flip"])
def test_harm_to_any_one_cache_file_is_mended(trained, home, workspace, tmp_path, harm):
    shutil.copytree(home / "cache", tmp_path / "whole")
    files = sorted(
        path for path in (home / "cache").rglob("*") if path.is_file() and path.stat().st_size
    )
    ledger_files = [path for path in files if path.parent.name == "ledger"]
    for path in ledger_files + random.Random(0).sample(files, 6):
        shutil.rmtree(home / "cache")
        shutil.copytree(tmp_path / "whole", home / "cache")
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.unlink() if harm == "delete" else path.write_bytes(content if harm == "flip" else b"")
        assert_sound(workspace, trained)


def test_no_cache_folder_at_all_still_works(trained, home, workspace):
    shutil.rmtree(home / "cache")
    (home / "cache").write_text("in the way")
    assert_sound(workspace, trained)


def test_a_warm_command_reads_only_what_is_new(trained, log, evlog, monkeypatch):
    starts, read = [], SqliteStore.read
    monkeypatch.setattr(
        SqliteStore, "read", lambda self, head: starts.append(head.size) or read(self, head)
    )
    for command in ("append note text=x", "claim d --run r", "status", "show 3"):
        evlog(command)
    assert min(starts) > 600


def test_a_handle_outlives_the_snapshot_that_it_opened(trained, workspace):
    with eventlog.open(workspace) as old:
        old.state()
        with eventlog.open(workspace) as new:
            for step in range(300):
                new.done(new.claim("r", "d", passes=9).claim, step=step)
        assert old.done(trained[0]).repeated
        assert old.state() == old.replay()


def test_subtree_roots_from_tiles_match_the_leaves(trained, log):
    leaves = [bytes.fromhex(entry.id) for entry in log.events()]
    for start, end in (
        (0, 256),
        (0, 512),
        (0, 601),
        (512, 601),
        (256, 512),
        (384, 512),
        (600, 601),
    ):
        assert log.query(lambda index, a=start, b=end: index.subtree_root(a, b)) == root_of(
            leaves[start:end]
        )
