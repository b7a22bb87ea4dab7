"""Where commits are kept. `open_store` picks the store for a URL or a path."""

import os
import re
from importlib import import_module
from types import ModuleType

from eventlog.errors import BadInput, StoreError
from eventlog.stores.base import Conflict, Store, Unavailable

__all__ = ["Conflict", "Store", "Unavailable", "is_url", "open_store"]

# Each module has `from_url(url) -> Store`, and is imported only when it is needed.
_MODULES = {
    "sqlite": "sqlite",
    "file": "directory",
    "git": "git",
    "hf": "git",
    "s3": "s3",
    "postgres": "postgres",
    "postgresql": "postgres",
}
_EXTRAS = ("postgres", "s3")
_URL = r"\s*(?:(git)\+(?:[^/]*:|[./~])|([A-Za-z][A-Za-z0-9+.-]*)://)"


def is_url(target: str) -> bool:
    return re.match(_URL, target) is not None


def open_store(target: str) -> Store:
    """The store at a URL, or at the path of a database, a folder of commits or an export."""
    if match := re.match(_URL, target):
        scheme = (match[1] or match[2]).lower()
        if scheme not in _MODULES:
            raise BadInput(
                f"evlog has no store for {scheme}:// URLs",
                "Use file://DIR, git+URL, hf://datasets/OWNER/NAME, s3://BUCKET/PREFIX "
                "or postgresql://HOST/DATABASE.",
            )
        store: Store = _load(_MODULES[scheme]).from_url(target.strip())
        return store
    path = os.path.abspath(target)
    if path.endswith(".db") or _starts_with(path, b"SQLite format 3\0"):
        from eventlog.stores.sqlite import SqliteStore

        return SqliteStore(path)
    if os.path.exists(path) and not os.path.isdir(path):
        from eventlog.stores.export import ExportFile

        return ExportFile(path)
    from eventlog.stores.directory import at_path

    return at_path(path)


def _load(name: str) -> ModuleType:
    try:
        return import_module(f"{__name__}.{name}")
    except ImportError as error:
        if name not in _EXTRAS:
            raise
        raise StoreError(
            f"the {name} store needs an extra that is not installed ({error.name or 'libpq'})",
            f'In a checkout of evlog, run: pip install ".[{name}]"',
        ) from None


def _starts_with(path: str, magic: bytes) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(len(magic)) == magic
