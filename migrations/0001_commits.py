"""A row a commit, keyed by the log's size after it: one insert to append, and no index.

`events` and `seal` hold the export's own bytes. A long commit takes several rows, of which
only the last has a seal. `seal` comes first, so that it can be read without the events.
"""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.create_table(
        "commits",
        {"size": int, "seal": bytes, "events": bytes},
        pk="size",
        not_null={"seal", "events"},
    )
