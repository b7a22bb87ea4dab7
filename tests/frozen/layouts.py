"""Each store's contents as plain files, taken and put back without evlog's help."""

import shutil
import subprocess
from pathlib import Path

from tests.servers import require_program

KINDS = ("sqlite", "directory", "git", "s3", "postgres")


def take(kind, url, server, folder):
    place = url.partition("://")[2]
    if kind == "sqlite":
        shutil.copy(place, folder / "sqlite.db")
    elif kind == "directory":
        shutil.copytree(place, folder / "directory")
    elif kind == "git":
        _git(place, "bundle", "create", folder / "git.bundle", "evlog")
    elif kind == "s3":
        client, (bucket, prefix) = server.client(), place.split("/")
        for entry in client.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]:
            path = folder / "s3" / Path(entry["Key"]).relative_to(prefix)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(client.get_object(Bucket=bucket, Key=entry["Key"])["Body"].read())
    else:
        dump = [require_program("pg_dump"), "--inserts", "-Ox", server.url_of("postgres")]
        lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
        kept = [line for line in lines if not line.startswith(("--", "\\", "SET ", "\n"))]
        text = "".join(kept).replace(url.partition("=")[2], "default")
        (folder / "postgres.sql").write_text(text)


def put_back(kind, url, server, folder):
    """Fill the empty store at `url`. Returns the URL of the log."""
    place = url.partition("://")[2]
    if kind == "sqlite":
        shutil.copy(folder / "sqlite.db", place)
    elif kind == "directory":
        shutil.copytree(folder / "directory", place)
    elif kind == "git":
        _git(place, "fetch", folder / "git.bundle", "evlog:evlog")
    elif kind == "s3":
        client, (bucket, prefix) = server.client(), place.split("/")
        for path in filter(Path.is_file, (folder / "s3").rglob("*")):
            name = f"{prefix}/{path.relative_to(folder / 's3')}"
            client.put_object(Bucket=bucket, Key=name, Body=path.read_bytes())
    else:
        database = url.partition("=")[2]
        server.sql(f"CREATE DATABASE {database}")
        server.sql((folder / "postgres.sql").read_text(), database=database)
        return server.url_of(database)
    return url


def _git(repository, *words):
    subprocess.run(["git", "-C", repository, *words], check=True, capture_output=True)
