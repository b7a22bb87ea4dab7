"""File operations that survive crashes and other processes."""

import fcntl
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_LOCAL_FILE_SYSTEMS = (
    "apfs aufs bcachefs btrfs ecryptfs exfat ext2 ext3 ext4 f2fs hfs jfs msdos nilfs2 ntfs3 "
    "overlay ramfs reiserfs rootfs tmpfs ufs vfat xfs zfs"
).split()


def file_system_of(path: str) -> str:
    """The type of the file system that holds `path`, or would hold it."""
    path = os.path.join(os.path.realpath(path), "")
    kind, longest = "unknown", 0
    for mount_point, mount_kind in _mounts():
        if path.startswith(mount_point.rstrip("/") + "/") and len(mount_point) >= longest:
            kind, longest = mount_kind, len(mount_point)
    return kind


def is_local(path: str) -> bool:
    """Whether `path` is known to be on a disk of this machine, where locks can be trusted."""
    return file_system_of(path) in _LOCAL_FILE_SYSTEMS


def _mounts() -> Iterator[tuple[str, str]]:
    if sys.platform == "linux":
        # Importing psutil for this would slow every append by a fifth.
        with suppress(FileNotFoundError), open("/proc/self/mounts", "rb") as table:
            for line in table:
                _, point, kind = line.split(b" ")[:3]
                if b"\\" in point:
                    point = re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), point)
                yield os.fsdecode(point), kind.decode()
    else:
        import psutil

        for partition in psutil.disk_partitions(all=True):
            yield partition.mountpoint, partition.fstype


def host_name() -> str:
    return os.uname().nodename


def sync(descriptor: int) -> None:
    """Wait until the drive has the file. On macOS, plain fsync stops at the drive's cache."""
    if sys.platform == "darwin":
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(folder: str) -> None:
    descriptor = os.open(folder or ".", os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def read_if_there(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


@contextmanager
def replacing(
    path: str, *, mode: int = 0o666, durable: bool = True, via: str | None = None
) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, whole, if the block succeeds.

    `via` names the temporary file, for callers that hold a lock.
    """
    temporary = os.path.join(os.path.dirname(path), via or f".evlog-{os.urandom(6).hex()}.tmp")
    try:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            with suppress(OSError):
                os.fchmod(file.fileno(), os.stat(path).st_mode & 0o777)
            if durable:
                file.flush()
                sync(file.fileno())
        os.replace(temporary, path)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = path
        raise


def replace_file(
    path: str, content: bytes, *, mode: int = 0o666, durable: bool = True, via: str | None = None
) -> None:
    with replacing(path, mode=mode, durable=durable, via=via) as file:
        file.write(content)


@contextmanager
def output_file(path: str) -> Iterator[BinaryIO]:
    """A file that the user named for output: replaced whole, unless it is a device or a pipe."""
    is_special = os.path.exists(path) and not os.path.isfile(path)
    with open(path, "wb") if is_special else replacing(os.path.realpath(path)) as file:
        yield file


def try_flock(descriptor: int, operation: int) -> bool:
    """False if another process has the lock. Where locks do not exist, everyone gets it."""
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        return False
    except OSError:
        pass
    return True


@contextmanager
def locked(path: str, *, wait: bool = True) -> Iterator[bool]:
    """Hold a lock file. Without `wait`, the value says whether the lock was got."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        yield try_flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    finally:
        os.close(descriptor)
