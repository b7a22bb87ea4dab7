"""The directory store, and the design over create, get and list that S3 shares."""

import errno
import io
import os
import shutil
import stat

import pytest

import eventlog
from eventlog.errors import DamagedLog, StoreError
from eventlog.host import disk
from eventlog.stores import open_store
from eventlog.stores.directory import Folder, holds_commits
from tests.stores.commits import History, note, notes, read


@pytest.fixture
def root(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def url(root):
    return f"file://{root}"


def commit_file(root, start):
    [path] = root.glob(f"sealed/*/*/*/{start:012}.jsonl")
    return path


def test_the_layout_is_a_file_a_commit_and_a_pack_a_full_folder(root, url):
    history = History().add(99).add(1, events=12_345).add(1)
    history.put(url)
    files = sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
    assert files == [
        "evlog-store.txt",
        "packs/000000/00/000000000000.jsonl",
        *(f"sealed/000000/00/00/{start:012}.jsonl" for start in range(100)),
        "sealed/000000/00/01/000000000100.jsonl",
        "sealed/000000/01/24/000000012445.jsonl",
    ]
    assert b"".join((root / name).read_bytes() for name in files[2:]) == history.export()
    assert (root / files[1]).read_bytes() == history.branch(100).export()
    assert holds_commits(str(root))
    assert not holds_commits(str(root.parent))


@pytest.mark.parametrize("missing", [[0], [5], [99], [100], range(100, 200), [248]], ids=str)
def test_missing_commits_are_damage_even_where_a_pack_has_them(root, url, missing):
    History().add(249).put(url)
    for start in missing:
        commit_file(root, start).unlink()
    with eventlog.open(url) as log, pytest.raises(DamagedLog) as raised:
        log.verify()
    assert raised.value.seq == missing[0]


@pytest.mark.parametrize("is_warm", [False, True])
def test_nobody_appends_into_a_gap(root, url, is_warm):
    history = History().add(2)
    with eventlog.open(history.put(url)) as log:
        if is_warm:
            log.state()
        open_store(url).append(history.add(1, events=20_000).add(1).commits[3:])
        commit_file(root, 3).unlink()
        with pytest.raises(DamagedLog, match="event 3"):
            log.append(note("into the gap"))


@pytest.mark.parametrize("keep", [0, 100, -1])
def test_a_cut_last_file_is_damage(root, url, keep):
    History().add(3).put(url)
    path = commit_file(root, 3)
    path.write_bytes(path.read_bytes()[:keep])
    with eventlog.open(url) as log, pytest.raises(DamagedLog, match="event 3"):
        log.verify()


def test_verify_names_an_edit_that_a_pack_hides(root, url):
    History().add(250).put(url)
    path = commit_file(root, 42)
    path.write_bytes(path.read_bytes().replace(b'"a"', b'"b"'))
    with eventlog.open(url) as log, pytest.raises(DamagedLog, match="damaged at event 42"):
        log.verify()


def test_salvage_takes_from_a_pack_what_the_originals_lost(root, url):
    history = History().add(450)
    with eventlog.open(history.put(url)) as log, io.BytesIO() as saved:
        (root / "sealed/000000/00/01/000000000150.jsonl").unlink()
        log.export(saved, salvage=True)
        assert saved.getvalue() == history.export()


def test_no_pack_hides_damage_that_was_found(root, url):
    with eventlog.open(History().add(450).put(url)) as log:
        log.state()
    (root / "sealed/000000/00/01/000000000150.jsonl").unlink()
    for call in ("verify", "state"):
        with eventlog.open(url) as log, pytest.raises(DamagedLog):
            getattr(log, call)()


def test_an_edited_pack_is_caught_and_can_be_deleted(root, url):
    history = History().add(450)
    pack = root / "packs/000000/00/000000000100.jsonl"
    with eventlog.open(history.put(url)) as log:
        pack.write_bytes(pack.read_bytes().replace(b'"a"', b'"b"', 1))
        assert log.state().size == log.export(io.BytesIO(), salvage=True) == 451
        with pytest.raises(DamagedLog, match=r"000000000100\.jsonl .* is not a copy"):
            log.verify()
        pack.unlink()
        assert log.state().size == log.verify().size == 451
    shutil.rmtree(root / "packs")
    assert read(open_store(url)) == history.export()


def test_stray_files_are_passed_over(root, url):
    history = History().add(3)
    history.put(url)
    for folder in [root, *(path for path in root.rglob("*") if path.is_dir())]:
        for name in (".0123abcd.tmp", ".DS_Store", "Thumbs.db", "000000000002 copy.jsonl", "77"):
            (folder / name).write_text("half a li")
    assert read(open_store(url)) == history.export()


def test_a_listing_that_misses_files_hides_nothing(url, monkeypatch):
    history, listed = History().add(9), Folder.list
    history.put(url)

    def stale(*arguments):
        return (name for name in listed(*arguments) if name[-7] not in "3489")

    monkeypatch.setattr(Folder, "list", stale)
    assert read(open_store(url)) == history.export()


def test_a_network_file_system_is_read_in_parallel_and_named_without_a_host(root, url, monkeypatch):
    history = History().add(350)
    assert disk.host_name() in open_store(history.put(url)).location
    monkeypatch.setattr(disk, "file_system_of", lambda _: "nfs4")
    assert open_store(url).location == url
    assert read(open_store(url)) == history.export()


def test_plain_init_on_a_network_file_system_uses_it(workspace, monkeypatch):
    real = disk.file_system_of
    monkeypatch.setattr(
        disk, "file_system_of", lambda path: "lustre" if str(workspace) in path else real(path)
    )
    with eventlog.init(workspace) as log:
        log.append(note("a"))
    assert not list(workspace.rglob("*.db"))
    assert notes(workspace / ".evlog/commits") == ["a"]


@pytest.mark.parametrize("number", [errno.EEXIST, errno.EIO])
def test_a_link_that_fails_after_succeeding_is_written_once(url, monkeypatch, number):
    link = os.link

    def lose_the_reply(*paths):
        link(*paths)
        raise OSError(number, os.strerror(number))

    with eventlog.init(url) as log:
        monkeypatch.setattr(os, "link", lose_the_reply)
        log.append(note("once"))
    assert notes(url) == ["once"]


def test_a_file_system_without_hard_links_is_refused_by_name(root, url, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(disk, "file_system_of", lambda _: "fuse.gcsfuse")
    with pytest.raises(StoreError, match=r"fuse\.gcsfuse file system with no hard links"):
        eventlog.init(url)
    assert not list(root.iterdir())


def test_a_folder_shared_with_a_group_stays_shared_under_any_umask(root, url):
    root.mkdir()
    root.chmod(0o2770)
    before = os.umask(0o077)
    try:
        History().add(120).put(url)
    finally:
        os.umask(before)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in root.rglob("*")}
    assert modes == {(True, 0o2770), (False, 0o640)}


def test_a_folder_that_is_not_mounted_is_an_error(root, url):
    with pytest.raises(StoreError, match="mounted"):
        read(open_store(url))
    assert not root.exists()


@pytest.mark.parametrize("name", ["a b", "100%41", "ខ្មែរ?#"])
def test_its_url_is_absolute_and_reopens_it(workspace, name):
    history = History()
    history.put(name)
    store = open_store(name)
    assert store.url.startswith(f"file://{workspace}/")
    for same in (store.url, (workspace / name).as_uri()):
        assert read(open_store(same)) == history.export()
