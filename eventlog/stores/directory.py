"""The store for shared file systems: a file a commit, hard-linked into place, with no locks."""

import errno
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from urllib.parse import quote, unquote_to_bytes

from eventlog.errors import BadInput, StoreError
from eventlog.host import disk
from eventlog.stores.base import Unavailable
from eventlog.stores.objects import MARKER, PIECE_BYTES, Bucket, ObjectStore

_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK, errno.EXDEV)
_PASSING = (
    errno.EAGAIN,
    errno.EBUSY,
    errno.EHOSTDOWN,
    errno.EIO,
    errno.ENOENT,
    errno.ENOTCONN,
    errno.ESHUTDOWN,
    errno.ESTALE,
    errno.ETIMEDOUT,
)


def from_url(url: str) -> ObjectStore:
    path = re.sub("^localhost/", "/", url.partition("://")[2])
    path = os.fsdecode(unquote_to_bytes(os.fsencode(path)))
    if not path or "\0" in path:
        raise BadInput(f"{url} names no folder", "Write it as file:///shared/project/log.")
    return at_path(os.path.expanduser(path))


def at_path(path: str) -> ObjectStore:
    path, real = os.path.abspath(path), os.path.realpath(path)
    is_local = disk.is_local(real)
    escaped = re.sub("[%\ud800-\udfff]", lambda match: quote(os.fsencode(match[0])), path)
    location = f"{disk.host_name()}:{real}" if is_local else f"file://{real}"
    return ObjectStore(Folder(real, is_local), f"file://{escaped}", location)


def holds_commits(folder: str) -> bool:
    """Whether a folder is a directory store."""
    return os.path.isfile(os.path.join(folder, MARKER))


class Folder(Bucket):
    """Whatever it makes takes the root's group and permissions, whatever the writer's umask."""

    shared_bytes = 0

    def __init__(self, root: str, is_local: bool) -> None:
        self.readers = 1 if is_local else 16
        self._root = root

    def prepare(self) -> None:
        try:
            if not os.path.isdir(self._root):
                os.makedirs(self._root, exist_ok=True)
                with suppress(PermissionError):
                    disk.sync_folder(os.path.dirname(self._root))
        except OSError as error:
            raise StoreError(
                f"cannot create {self._root}: {error.strerror}", "Choose a folder you can write."
            ) from None

    def create(self, objects: Mapping[str, bytes]) -> int:
        paths = [os.path.join(self._root, name) for name in objects]
        folder = os.path.dirname(paths[0])
        temporaries = [_temporary_in(folder) for _ in paths]
        try:
            root = os.stat(self._root)
            self._make_folder(folder, root)
            _write_all(temporaries, objects.values(), root)
            made = sum(takewhile(bool, map(self._link, temporaries, paths)))
        except OSError as error:
            raise self._translated(error) from None
        finally:
            for temporary in temporaries:
                with suppress(OSError):
                    os.unlink(temporary)
        if made:
            self._settle(folder)
        return made

    def get(self, name: str, offset: int = 0) -> bytes | None:
        try:
            with open(os.path.join(self._root, name), "rb") as file:
                size = os.fstat(file.fileno()).st_size
                offset = max(size + offset, 0) if offset < 0 else min(offset, size)
                file.seek(offset)
                return file.read(min(size - offset, PIECE_BYTES))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise self._translated(error) from None

    def list(self, folder: str, after: str) -> Iterator[str]:
        """Opening each folder from the root down also makes NFS forget "no such file"."""
        try:
            os.close(os.open(self._root, os.O_RDONLY | os.O_DIRECTORY))
            yield from self._walk(folder, after)
        except OSError as error:
            raise self._translated(error) from None

    def _walk(self, folder: str, after: str) -> Iterator[str]:
        try:
            entries = os.listdir(os.path.join(self._root, folder))
        except (FileNotFoundError, NotADirectoryError):
            return
        least = after[len(folder) + 1 :].partition("/")[0] if after.startswith(folder) else "0"
        for entry in sorted(entry for entry in entries if entry >= least):
            if entry.isdecimal():
                yield from self._walk(f"{folder}/{entry}", after)
            elif (name := f"{folder}/{entry}") > after:
                yield name

    def _link(self, temporary: str, path: str) -> bool:
        try:
            os.link(temporary, path)
        except OSError as error:
            # If an NFS reply is lost, the repeated request fails although the first succeeded.
            if os.stat(temporary).st_nlink == 2:
                return True
            if error.errno == errno.EEXIST:
                return False
            if error.errno not in _NO_LINKS:
                raise
            raise StoreError(
                f"{self._root} is on a {disk.file_system_of(self._root)} file system with no "
                "hard links, so a commit cannot be created atomically there",
                "Choose another folder, or a git, S3 or PostgreSQL store: evlog init URL",
            ) from None
        return True

    def _make_folder(self, folder: str, root: os.stat_result) -> None:
        """It appears with its permissions set, so that no teammate is ever shut out of it."""
        if os.path.isdir(folder):
            return
        parent = os.path.dirname(folder)
        self._make_folder(parent, root)
        temporary = _temporary_in(parent)
        os.mkdir(temporary)
        _share(temporary, root, 0o7777)
        try:
            os.rename(temporary, folder)
        except OSError as error:
            os.rmdir(temporary)
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY) and not os.path.isdir(folder):
                raise
        self._settle(parent)

    def _settle(self, folder: str) -> None:
        try:
            disk.sync_folder(folder)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # it has no such operation
                raise Unavailable(f"cannot sync {folder}: {error.strerror}") from None

    def _translated(self, error: OSError) -> StoreError:
        if error.errno in (errno.ENOENT, errno.ENOTDIR) and not os.path.isdir(self._root):
            return StoreError(
                f"there is no log at {self._root}",
                "Check the path, and that its file system is mounted.",
            )
        message = f"cannot use {self._root}: {error.strerror}"
        if error.errno in _PASSING:
            return Unavailable(message, "Check the file server, and try again.")
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return StoreError(message, "Make room, or raise the quota of bytes or of files.")
        return StoreError(
            message, "Ask its owner for access. `chmod -R g+rwX` on it shares it with its group."
        )


def _write_all(paths: list[str], contents: Iterable[bytes], root: os.stat_result) -> None:
    def write(path: str, content: bytes) -> None:
        with open(path, "xb") as file:
            _share(file.fileno(), root, 0o644)
            file.write(content)
            file.flush()
            disk.sync(file.fileno())

    if len(paths) == 1:
        write(paths[0], *contents)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(16) as pool:  # syncs that overlap share the wait for the disk
        list(pool.map(write, paths, contents))


def _temporary_in(folder: str) -> str:
    return os.path.join(folder, f".{os.urandom(8).hex()}.tmp")


def _share(target: int | str, root: os.stat_result, mask: int) -> None:
    with suppress(OSError):
        os.chown(target, -1, root.st_gid)
    with suppress(OSError):
        os.chmod(target, stat.S_IMODE(root.st_mode) & mask)
