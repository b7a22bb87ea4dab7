"""Where per-user data lives. `EVLOG_HOME` moves all of it."""

import os
import stat
from hashlib import sha256

from eventlog.host.disk import is_local


def data_folder() -> str:
    """For keys and remembered seals, which must not be lost."""
    if home := os.environ.get("EVLOG_HOME"):
        return os.path.abspath(os.path.expanduser(home))
    from platformdirs import user_data_dir

    return user_data_dir("evlog")


def cache_folder() -> str | None:
    """For what can be rebuilt. It is on a local disk that only this user can write, or None."""
    if os.environ.get("EVLOG_HOME"):
        folder = os.path.join(data_folder(), "cache")
    else:
        from platformdirs import user_cache_dir

        folder = user_cache_dir("evlog")
    if not is_local(folder):
        from tempfile import gettempdir

        folder = os.path.join(gettempdir(), f"evlog-{os.getuid()}-{file_name_for(folder)[:8]}")
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        status = os.lstat(folder)
    except OSError:
        return None
    is_private = status.st_uid == os.getuid() and not status.st_mode & stat.S_IWOTH
    return folder if is_private else None


def file_name_for(text: str) -> str:
    return sha256(os.fsencode(text)).hexdigest()[:32]
