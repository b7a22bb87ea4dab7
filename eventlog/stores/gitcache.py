"""A private bare repository that holds the newest commit of one remote branch."""

import os
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO

from eventlog.errors import StoreError
from eventlog.host import disk
from eventlog.host.home import cache_folder, file_name_for
from eventlog.stores.base import Conflict, Unavailable
from eventlog.stores.gitprogram import Git, Result
from eventlog.stores.gitremote import Remote

_FETCHED, _BUILT = "refs/evlog/fetched", "refs/evlog/built"
_LEFT_BY_A_KILL = ("shallow.lock", "packed-refs.lock", f"{_FETCHED}.lock", f"{_BUILT}.lock")
_OWN_DAMAGE = (
    r"(?<!remote: )(?:fatal|error): (?:loose object|object file|bad object|not a git repository|"
    r"packfile|unable to read|\w+ shallow|bad ref|cannot lock ref 'refs/evlog)|shallow update not"
)
_TIDY_AT = "00"  # the end of one commit id in 256
# Unless told to, git does not wait for the disk before it reports a push as done.
_SYNCING_RECEIVER = "--receive-pack=git -c core.fsync=committed,reference receive-pack"


class GitCache:
    """Processes with one home share it, under a lock. It can be deleted at any time."""

    def __init__(self, remote: Remote) -> None:
        if (root := cache_folder()) is None:
            root = tempfile.mkdtemp(prefix="evlog-")
            weakref.finalize(self, shutil.rmtree, root, ignore_errors=True)
        self._remote = remote
        self._folder = os.path.join(root, "git", file_name_for(remote.location))
        self._git = Git(self._folder, remote)
        self._is_locked = False
        self._tip = ""

    @contextmanager
    def lock(self) -> Iterator[None]:
        if self._is_locked:
            yield
            return
        with ExitStack() as stack:
            try:
                os.makedirs(os.path.dirname(self._folder), mode=0o700, exist_ok=True)
                stack.enter_context(disk.locked(f"{self._folder}.lock"))
                for name in _LEFT_BY_A_KILL:
                    with suppress(FileNotFoundError):
                        os.unlink(os.path.join(self._folder, name))
            except OSError as error:
                raise StoreError(
                    f"cannot use {self._folder}: {error.strerror}",
                    "Set EVLOG_HOME to a folder that you can write.",
                ) from None
            self._is_locked = True
            stack.callback(setattr, self, "_is_locked", False)
            yield

    def fetch(self) -> str:
        """The id of the branch's newest commit, without its history. Empty if it has none."""
        with self.lock():
            self._make()
            result = self._git.run(
                *("fetch", "--depth=1", "--no-tags", "--no-recurse-submodules", "--progress"),
                *("--", self._remote.repository, f"+refs/heads/{self._remote.branch}:{_FETCHED}"),
                online=True,
            )
            if b"couldn't find remote ref" in result.stderr:
                if os.path.exists(f"{self._folder}/shallow"):  # what we hold is gone there
                    shutil.rmtree(self._folder, ignore_errors=True)
                return ""
            if result.returncode:
                raise self._failure(result)
            tip = (disk.read_if_there(f"{self._folder}/FETCH_HEAD") or b"")[:40].decode()
            if not tip:
                raise self._discarded(result)
            self._tidy(tip)
            return tip

    def files(self, commit: str) -> dict[str, str]:
        """The id of each file, by its path."""
        entries = self._local("ls-tree", "-r", "-z", commit).decode(errors="replace").split("\0")
        fields = (entry.split(maxsplit=3) for entry in entries if entry)
        return {path: blob for _, kind, blob, path in fields if kind == "blob"}

    def contents(self, blobs: Sequence[str]) -> Iterator[bytes]:
        out = BytesIO(self._local("cat-file", "--batch", feed="\n".join([*blobs, ""]).encode()))
        for header in out:
            if not (size := header.split()[-1]).isdigit():
                raise self._discarded(Result((), 1, header, b""))
            yield out.read(int(size))
            out.readline()

    def push(self, parent: str, files: Mapping[str, bytes], message: str) -> str:
        """Add a commit to the branch, if `parent` is still its newest. Returns the commit's id."""
        with self.lock():
            self._make()
            commit = self._build(parent, files, message)
            result = self._git.run(
                *("push", "--porcelain", "--progress", "--no-signed", "--no-follow-tags"),
                *([_SYNCING_RECEIVER] if self._remote.is_local else []),
                *("--recurse-submodules=no", "--", self._remote.repository),
                f"{commit}:refs/heads/{self._remote.branch}",
                online=True,
            )
            # Only git's own refusal is certain, as it comes before anything is sent. The
            # server's may be its answer to a repeat of a request that succeeded.
            if b"\t[rejected]" in result.stdout:
                raise Conflict
            if result.returncode:
                raise self._failure(result)
            return commit

    def _make(self) -> None:
        if not os.path.isdir(os.path.join(self._folder, "objects")):
            self._local("init", "--bare", "--quiet", "--template=", "--object-format=sha1")

    def _build(self, parent: str, files: Mapping[str, bytes], message: str) -> str:
        def data(content: bytes) -> bytes:
            return b"data %d\n%b\n" % (len(content), content)

        script = [
            f"commit {_BUILT}\nmark :1\n".encode(),
            b"committer evlog <evlog@invalid> %d +0000\n" % time.time(),
            data(message.encode()),
            f"from {parent}\n".encode() if parent else b"",
            *(f"M 100644 inline {path}\n".encode() + data(text) for path, text in files.items()),
            b"\nget-mark :1\ndone\n",
        ]
        out = self._local("fast-import", "--quiet", "--force", "--done", feed=b"".join(script))
        return out.decode().strip()

    def _tidy(self, tip: str) -> None:
        """Each commit leaves an old copy of a segment here, so they are cleared now and then."""
        if tip != self._tip and tip.endswith(_TIDY_AT):
            self._git.run("gc", "--quiet", "--prune=now")
        self._tip = tip

    def _local(self, *arguments: str, feed: bytes = b"") -> bytes:
        result = self._git.run(*arguments, feed=feed)
        if result.returncode:
            raise self._discarded(result)
        return result.stdout

    def _failure(self, result: Result) -> StoreError:
        said = os.fsdecode(result.stderr + result.stdout)
        if re.search(_OWN_DAMAGE, said) or self._folder in said:
            return self._discarded(result)
        return self._git.failure(result)

    def _discarded(self, result: Result) -> Unavailable:
        """Whatever is wrong here, the next try starts afresh."""
        with self.lock():
            shutil.rmtree(self._folder, ignore_errors=True)
        return Unavailable(
            f"git failed in {self._folder}: {self._git.words(result)}",
            "Check that the disk has room, and that git is 2.29 or later.",
        )
