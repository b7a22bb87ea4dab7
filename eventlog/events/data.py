"""Events about datasets and their files."""

from eventlog.events.base import Count, Event, Position, Shard, because, named
from eventlog.text import count_of


class DatasetDeclared(Event, frozen=True):
    """Names a dataset, or sets its shard count or its location template."""

    TYPE = "dataset.declared"

    dataset: str
    shards: Position | None = None
    uri: str | None = None

    def summary(self) -> str:
        count = "" if self.shards is None else f" with {count_of(self.shards, 'shard')}"
        return f"{self.dataset} declared{count}" + (f" at {self.uri}" if self.uri else "")


class ArtifactStored(Event, frozen=True):
    """A file exists. Storing it again makes a new version."""

    TYPE = "artifact.stored"

    path: str | None = None
    dataset: str | None = None
    shard: Shard | None = None
    split: str | None = None
    stage: str | None = None
    sha256: str | None = None
    bytes: Count | None = None
    uri: str | None = None

    def summary(self) -> str:
        digest = f" (sha256 {self.sha256[:12]})" if self.sha256 else ""
        return f"{_artifact(self)} stored{digest}"


class ArtifactDeleted(Event, frozen=True):
    """A file is gone. If it was a ready shard's newest, the shard is no longer ready."""

    TYPE = "artifact.deleted"

    reason: str
    path: str | None = None
    dataset: str | None = None
    shard: Shard | None = None
    split: str | None = None
    stage: str | None = None

    def summary(self) -> str:
        return f"{_artifact(self)} deleted: {self.reason}"


class ShardsReady(Event, frozen=True):
    """Adds to the ready list. Until a dataset has one, all its shards count as ready."""

    TYPE = "shards.ready"

    dataset: str
    shards: list[Shard]

    def summary(self) -> str:
        if not self.shards:
            return f"{self.dataset} has a ready list"
        return f"{named(self.dataset, self.shards)} ready"


class ShardsUnready(Event, frozen=True):
    """Quarantines shards until they are marked ready again."""

    TYPE = "shards.unready"

    dataset: str
    shards: list[Shard]
    reason: str

    def summary(self) -> str:
        return f"{named(self.dataset, self.shards)} not ready: {self.reason}"


class ShardsHeldOut(Event, frozen=True):
    """Keeps shards from ever being trained on. `unlisted` leaves them out of the registry."""

    TYPE = "shards.held_out"

    dataset: str
    shards: list[Shard]
    reason: str | None = None
    unlisted: bool = False

    def summary(self) -> str:
        return f"{named(self.dataset, self.shards)} held out{because(self.reason)}"


def _artifact(event: ArtifactStored | ArtifactDeleted) -> str:
    what = f"{event.stage} file" if event.stage else "file"
    if event.path:
        what += f" {event.path}"
    if event.dataset is None:
        return what
    part = event.split if event.shard is None else event.shard
    return f"{what} of {event.dataset}" + ("" if part is None else f"/{part}")
