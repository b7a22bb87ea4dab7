"""The git store, with a bare repository and over HTTP."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import eventlog
from eventlog.errors import BadInput, StoreError
from eventlog.stores import Unavailable, gitcache, gitprogram, open_store
from eventlog.stores.gitremote import parse_remote
from tests.servers import SECRET, bare_repository, fresh_name
from tests.stores.commits import History, note, notes, read


@pytest.fixture
def repository(tmp_path):
    return bare_repository(tmp_path / "remote.git")


@pytest.fixture
def url(repository):
    return f"git+file://{repository}"


def git(repository, *words, feed=""):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@invalid", "-C", repository, *words]
    return subprocess.run(command, input=feed, text=True, check=True, capture_output=True).stdout


def commit_to_main(repository):
    blob = git(repository, "hash-object", "-w", "--stdin", feed="weights").strip()
    tree = git(repository, "mktree", feed=f"100644 blob {blob}\tmodel.txt\n").strip()
    commit = git(repository, "commit-tree", "-m", "Add the model", tree).strip()
    for ref in ("refs/heads/main", "refs/tags/v1"):
        git(repository, "update-ref", ref, commit)
    return commit, blob


def test_the_segments_are_the_export_and_stay_under_a_megabyte(repository, url):
    history = History().add(500).add(1, events=40, text="b" * 65_000).add(5)
    history.put(url)
    paths = git(repository, "ls-tree", "-r", "--name-only", "evlog").split()
    segments = git(repository, "show", *(f"evlog:{path}" for path in paths))
    sizes = [line.split()[3] for line in git(repository, "ls-tree", "-rl", "evlog").splitlines()]
    assert paths[0] == "log/00000/000/000000000000.jsonl"
    assert segments.encode() == history.export()
    assert max(map(int, sizes)) < 1_000_000
    git(repository, "fsck", "--strict")


def test_it_fetches_and_touches_nothing_else(repository, url, home):
    commit, blob = commit_to_main(repository)
    with eventlog.init(url) as log:
        log.append(note("a"))
    refs = git(repository, "show-ref").split()
    assert refs[1:] == ["refs/heads/evlog", commit, "refs/heads/main", commit, "refs/tags/v1"]
    [cache] = home.glob("cache/git/*/")
    assert blob not in git(cache, "cat-file", "--batch-all-objects", "--batch-check")


def test_a_branch_with_other_content_is_refused(repository, url):
    commit, _ = commit_to_main(repository)
    with pytest.raises(StoreError, match="something other than a log"):
        eventlog.init(f"{url}?branch=main")
    assert git(repository, "rev-parse", "main").strip() == commit


def test_each_branch_is_a_log(url):
    for name in ("a", "team/b"):
        with eventlog.init(f"{url}?branch={name}") as log:
            log.append(note(name))
    assert [notes(f"{url}?branch={name}") for name in ("a", "team/b")] == [["a"], ["team/b"]]


def test_a_host_that_declines_the_push_fails_init_with_its_words(repository, url):
    hook = repository / "hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho no unrelated history here\nexit 1\n")
    hook.chmod(0o755)
    with pytest.raises(StoreError, match="no unrelated history here") as raised:
        eventlog.init(url)
    assert not isinstance(raised.value, Unavailable)


def test_the_callers_repository_and_habits_are_ignored(url, tmp_path, monkeypatch):
    other = bare_repository(tmp_path / "other.git")
    before = sorted(other.rglob("*"))
    (tmp_path / "config").write_text(
        "[commit]\ngpgSign\n[push]\ngpgSign\nfollowTags\n[core]\nautocrlf\n[fetch]\nprune\n"
        "[safe]\nbareRepository = explicit\n[color]\nui = always\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    for name in ("DIR", "WORK_TREE", "OBJECT_DIRECTORY", "INDEX_FILE", "COMMON_DIR", "NAMESPACE"):
        monkeypatch.setenv(f"GIT_{name}", str(other))
    with eventlog.init(url) as log:
        log.append(note("a"))
    assert notes(url) == ["a"]
    assert sorted(other.rglob("*")) == before


def test_handles_with_one_home_share_the_cache(url, home):
    eventlog.init(url).close()

    def write(name):
        with eventlog.open(url) as log:
            for _ in range(3):
                log.append(note(name))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, "abcd"))
    assert sorted(notes(url)) == sorted("abcd" * 3)
    assert len(list(home.glob("cache/git/*/"))) == 1


@pytest.mark.parametrize("pattern", ["objects/*/*", "HEAD", "shallow", "refs/evlog/*", "config"])
@pytest.mark.parametrize("content", [b"", b"junk"])
def test_a_damaged_cache_is_rebuilt(url, home, pattern, content):
    with eventlog.init(url) as log:
        log.append(note("a"))
        log.state()
    [cache] = home.glob("cache/git/*/")
    for path in cache.glob(pattern):
        path.unlink()
        path.write_bytes(content + b" [" * bool(content))
    (cache / "shallow.lock").touch()
    with eventlog.open(url) as log:
        log.append(note("b"))
    assert notes(url) == ["a", "b"]


def test_the_cache_clears_away_old_copies(url, home, monkeypatch):
    with eventlog.init(url) as log:
        for _ in range(3):
            log.append(note("a"))
        monkeypatch.setattr(gitcache, "_TIDY_AT", "")
        log.append(note("a"))
        log.append(note("a"))
        log.state()
    [cache] = home.glob("cache/git/*/")
    assert git(cache, "cat-file", "--batch-all-objects", "--batch-check").count("blob") == 1
    assert notes(url) == ["a"] * 5


def test_catching_up_fetches_only_what_is_new(proxied, connect):
    proxy, url = proxied("git-http")
    history = History().add(2_000)
    reader, writer = connect(history.put(url)), connect(url)
    read(reader)
    writer.append(history.add().commits[-1:])
    assert proxy.bytes_returned > 300_000
    proxy.bytes_returned = 0
    assert read(reader, history.heads[-2]) == history.after(2_001)
    assert proxy.bytes_returned < 10_000


def test_it_never_prompts(server_for, tmp_path, monkeypatch):
    url, asker = server_for("git-http").new_url(), tmp_path / "ask"
    asker.write_text(f"#!/bin/sh\necho {SECRET}\n")
    asker.chmod(0o755)
    monkeypatch.delenv("EVLOG_GIT_TOKEN")
    monkeypatch.setenv("GIT_ASKPASS", str(asker))
    monkeypatch.setenv("SSH_ASKPASS", str(asker))
    with pytest.raises(StoreError, match="EVLOG_GIT_TOKEN"):
        eventlog.init(url)


def test_a_silent_server_does_not_hang_it(monkeypatch):
    monkeypatch.setattr(gitprogram, "_SILENT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        store = open_store(f"git+http://127.0.0.1:{silent.getsockname()[1]}/log.git")
        with pytest.raises(Unavailable, match="no answer"):
            read(store)


@pytest.mark.parametrize(("status", "waits"), [(429, True), (503, False)])
def test_a_busy_host_is_tried_again(server_for, status, waits):
    server = server_for("git-http")
    url = History().put(server.new_url())
    (server.folder / url.rpartition("/")[2] / "answer-once").write_text(str(status))
    with pytest.raises(Unavailable) as raised:
        read(open_store(url))
    assert bool(raised.value.retry_after) == waits


def test_a_missing_repository_or_program_is_named(server_for, url, monkeypatch):
    for missing in (f"{url}-not", server_for("git-http").new_url() + "-not"):
        with pytest.raises(StoreError, match="must exist first"):
            eventlog.init(missing)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(StoreError, match="needs the git program"):
        eventlog.init(url)


def test_hf_urls_use_the_hubs_token(server_for, monkeypatch):
    server, url = server_for("git-http"), f"hf://datasets/team/{fresh_name()}"
    bare_repository(server.folder / url.removeprefix("hf://"))
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.port}")
    with pytest.raises(StoreError, match="HF_TOKEN"):
        eventlog.init(url)
    monkeypatch.setenv("HF_TOKEN", f"{SECRET}\n")
    with eventlog.init(url) as log:
        log.append(note("a"))
    assert notes(url) == ["a"]


@pytest.mark.parametrize(
    ("given", "saved", "repository"),
    [
        ("git+https://h.invalid/o/n.git/", "git+https://h.invalid/o/n.git", None),
        ("git+https://u:p@h.invalid/n", "git+https://h.invalid/n", None),
        (f"git+https://{'t' * 40}@h.invalid/n", "git+https://h.invalid/n", None),
        ("git+https://ana@h.invalid:8/n", "git+https://ana@h.invalid:8/n", None),
        ("git+ssh://git@h.invalid/o/n", "git+ssh://git@h.invalid/o/n", None),
        ("git+git@h.invalid:o/n.git", "git+git@h.invalid:o/n.git", None),
        ("git+/a b/../c%41.git", "git+file:///c%2541.git", "/c%41.git"),
        ("hf://datasets/o/n/", "hf://datasets/o/n", "https://huggingface.co/datasets/o/n"),
    ],
)
def test_urls(given, saved, repository, monkeypatch):
    monkeypatch.delenv("HF_ENDPOINT", raising=False)
    for remote in map(parse_remote, (given, saved)):
        assert (remote.url, remote.repository) == (saved, repository or saved[4:])


@pytest.mark.parametrize(
    "url",
    [
        "git+https://",
        "git+https://h.invalid",
        "git+ftp://h.invalid/n",
        "git+helper::address",
        "git+ssh://-option/n",
        "git+file:///n?branch=a..b",
        "git+file:///n?branch=-f",
        "git+file:///n?token=x",
        "hf://datasets/name",
    ],
)
def test_bad_urls_are_refused(url):
    with pytest.raises(BadInput):
        parse_remote(url)
