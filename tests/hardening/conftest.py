import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest


@pytest.fixture
def empty_store(store_url, store_kind, server_for):
    """`empty_store()` deletes the commits at `store_url`, as its administrator could."""

    def empty():
        place = store_url.partition("://")[2]
        if store_kind == "sqlite":
            with closing(sqlite3.connect(place, isolation_level=None)) as database:
                database.execute("DELETE FROM commits")
        elif store_kind == "directory":
            for path in Path(place).glob("sealed/**/*.jsonl"):
                path.unlink()
        elif store_kind.startswith("git"):
            if store_kind == "git-http":
                place = server_for(store_kind).folder / place.rpartition("/")[2]
            subprocess.run(["git", "-C", place, "update-ref", "-d", "refs/heads/evlog"], check=True)
        elif store_kind == "postgres":
            name = place.partition("=")[2]
            server_for("postgres").sql("DELETE FROM evlog_commits WHERE log = %s", [name])
        else:
            client, (bucket, prefix) = server_for("s3").client(), place.split("/")
            for entry in client.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]:
                client.delete_object(Bucket=bucket, Key=entry["Key"])

    return empty
