"""SHA-256 of files and folders, on every core."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from threading import Event, Lock

from msgspec import Struct

from eventlog.errors import BadInput
from eventlog.host.feedback import Progress

_BLOCK_BYTES = 1 << 20
_WORTH_A_THREAD = 32 << 10


class Hashed(Struct, frozen=True, gc=False):
    sha256: str
    bytes: int


def files_under(path: str) -> list[str]:
    """A file itself, or the files below a folder, following links. Hidden ones are left out."""
    if not os.path.exists(path):
        raise BadInput(f"there is no file or folder {path}", "Check the path.")
    return sorted(_walk(path, set())) if os.path.isdir(path) else [path]


def _walk(folder: str, above: set[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    try:
        entries = [] if real in above else list(os.scandir(folder))
    except OSError as error:
        raise _unreadable(folder, error) from None
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, above | {real})
        elif entry.is_file():
            yield entry.path


def hash_weights(path: str) -> tuple[str, dict[str, str]]:
    """A checkpoint's digest, and each file's by its name inside.

    One file's digest is its own. A folder's is that of its `sha256sum` lines, sorted by name.
    """
    paths = files_under(path)
    if not paths:
        raise BadInput(
            f"the folder {path} holds no files", "Give the folder that holds the weights."
        )
    digests = [hashed.sha256 for hashed in hash_files(paths)]
    if not os.path.isdir(path):
        return digests[0], {os.path.basename(path): digests[0]}
    inside = len(os.path.join(path, ""))
    files = {file[inside:]: digest for file, digest in zip(paths, digests, strict=True)}
    listing = "".join(f"{digest}  {name}\n" for name, digest in files.items())
    return sha256(os.fsencode(listing)).hexdigest(), files


def hash_files(paths: Sequence[str]) -> list[Hashed]:
    """Hash files in parallel. A file that changes meanwhile is an error."""
    try:
        sizes = [os.stat(path).st_size for path in paths]
    except OSError as error:
        raise _unreadable(error.filename, error) from None
    results: dict[int, Hashed] = {}
    # Small files are quicker on one thread: their hashing hardly releases the GIL.
    small = [at for at, size in enumerate(sizes) if size < _WORTH_A_THREAD]
    large = sorted({*range(len(paths))} - {*small}, key=sizes.__getitem__, reverse=True)
    waiting, stop, counting = iter(large), Event(), Lock()
    with Progress("Hashing", sum(sizes), in_bytes=True) as progress:

        def hash_some(positions: Iterator[int]) -> None:
            block = memoryview(bytearray(_BLOCK_BYTES))
            for position in positions:
                digest, size = sha256(), 0
                for length in _blocks(paths[position], block):
                    digest.update(block[:length])
                    size += length
                    if stop.is_set():
                        return
                    with counting:
                        progress.advance(length)
                if size != sizes[position]:
                    raise BadInput(
                        f"{paths[position]} changed while it was being hashed",
                        "Wait until it is written, and try again.",
                    )
                results[position] = Hashed(digest.hexdigest(), size)

        workers = min(len(large), os.cpu_count() or 1, 32)
        with ThreadPoolExecutor(workers + 1) as pool:
            try:
                jobs = [pool.submit(hash_some, waiting) for _ in range(workers)]
                hash_some(iter(small))
                for job in jobs:
                    job.result()
            finally:
                stop.set()
    return [results[position] for position in range(len(paths))]


def _blocks(path: str, block: memoryview) -> Iterator[int]:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            while length := os.readv(descriptor, [block]):
                yield length
        finally:
            os.close(descriptor)
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: str, error: OSError) -> BadInput:
    return BadInput(f"cannot read {path}: {error.strerror}", "Check the path and its permissions.")
