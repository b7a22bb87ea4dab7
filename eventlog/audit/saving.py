"""Writing a result to a file that the user named."""

import os

from eventlog.errors import BadInput, StoreError
from eventlog.host.disk import output_file
from eventlog.log.core import LogCore
from eventlog.workspace import FOLDER


def save(log: LogCore, path: str, content: bytes) -> None:
    """Replace a file whole. A slip of the hand must not put a result over the log itself."""
    real, store = os.path.realpath(path), os.path.realpath(log.follower.store.url)
    if FOLDER in real.split(os.sep) or os.path.commonpath([real, store]) == store:
        raise BadInput(f"{path} is where a log is kept", "Choose another file.")
    try:
        with output_file(path) as file:
            file.write(content)
    except OSError as error:
        raise StoreError(
            f"cannot write {path}: {error.strerror}", "Check the folder, or choose another file."
        ) from None
