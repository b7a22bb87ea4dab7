"""The SQLite store's schema version, and the migrations that bring it up to date."""

import os
import sqlite3

from eventlog.errors import NewerLog

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


def migration_files() -> dict[str, str]:
    """Paths by name, in order. A wheel holds them in the package; a checkout, beside it."""
    folder = os.path.join(_PACKAGE, "migrations")
    if not os.path.isdir(folder):
        folder = os.path.join(os.path.dirname(_PACKAGE), "migrations")
    names = sorted(name for name in os.listdir(folder) if name[:4].isdigit())
    return {name.removesuffix(".py"): os.path.join(folder, name) for name in names}


def applied_migrations(connection: sqlite3.Connection, path: str) -> set[str]:
    """The names of those applied. Refuses a database from a newer release, without writing."""
    tables = connection.execute("SELECT 1 FROM sqlite_master WHERE name = '_sqlite_migrations'")
    if not tables.fetchall():
        return set()
    applied = {name for (name,) in connection.execute("SELECT name FROM _sqlite_migrations")}
    [(version,)] = connection.execute("PRAGMA user_version")
    known = migration_files()
    if applied - known.keys() or version > len(known):
        raise NewerLog(f"{path} was written by a newer evlog", "Upgrade evlog to open it.")
    return applied


def migrate(connection: sqlite3.Connection) -> None:
    """Apply what is pending, each in a transaction. The caller holds the write lock."""
    from runpy import run_path

    from sqlite_utils import Database, Migrations

    migrations = Migrations("evlog")
    for version, (name, path) in enumerate(migration_files().items(), 1):

        @migrations(name=name)
        def apply(database: Database, /, path: str = path, version: int = version) -> None:
            run_path(path)["migrate"](database)
            database.execute(f"PRAGMA user_version = {version}")

    database = Database(connection, execute_plugins=False)
    database.enable_wal()
    migrations.apply(database)
