"""Events about runs: plans, claims, checkpoints and rollbacks. Commands write them all."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta

from eventlog.chain.values import check_value
from eventlog.events.base import Count, Event, Evidence, Integer, Part, Shard, because, named
from eventlog.text import count_of

Time = Annotated[datetime, Meta(tz=True)]
Outcome = Literal["failed", "taken-over", "rolled-back"]


class Resume(Part, frozen=True):
    """The weights that a run starts from. With no `checkpoint`, the user asserts a whole run."""

    run: str
    checkpoint: Count | None = None


class Provenance(Part, frozen=True):
    """What a reproduction needs to know of one launch."""

    command: list[str] | None = None
    code_commit: str | None = None
    code_dirty: bool | None = None
    config_path: str | None = None
    config_sha256: str | None = None
    seed: Integer | str | None = None
    """A string if it is too large for a JSON number."""
    world_size: Count | None = None
    python: str | None = None
    packages: dict[str, str] = {}


class Holder(Part, frozen=True):
    """Who holds a claim, in enough detail to prove later that they are gone."""

    host: str
    machine: str | None = None
    """A digest that is the same wherever process ids mean the same."""
    pid: Count | None = None
    started: Count | None = None
    """When that process started, in milliseconds since the machine booted."""
    slurm_job: str | None = None
    slurm_restart: Count = 0


class RunStarted(Event, frozen=True):
    """A run starts, or is launched again with other code, settings or packages."""

    TYPE = "run.started"
    WRITTEN_BY = "evlog start"

    run: str
    resume: Resume | None = None
    provenance: Provenance = Provenance()

    def summary(self) -> str:
        if self.resume is None:
            return f"{self.run} started"
        at = "" if self.resume.checkpoint is None else f"@#{self.resume.checkpoint}"
        return f"{self.run} started from {self.resume.run}{at}"


class ShardsPlanned(Event, frozen=True):
    """Reserves shards in a run's plan. `kept` ones come back from a claim that ended."""

    TYPE = "shards.planned"
    WRITTEN_BY = "evlog plan"

    dataset: str
    shards: list[Shard]
    run: str
    claim: str
    reuse: str | None = None
    kept: bool = False

    def summary(self) -> str:
        verb = "kept in the plan of" if self.kept else "planned for"
        again = f" (reuse: {self.reuse})" if self.reuse else ""
        return f"{named(self.dataset, self.shards)} {verb} {self.run}{again}"


class ShardsClaimed(Event, frozen=True):
    """Hands out one shard or, with `whole_plan`, all of a plan. `plan` is where it came from."""

    TYPE = "shards.claimed"
    WRITTEN_BY = "evlog claim"

    dataset: str
    shards: list[Shard]
    run: str
    claim: str
    plan: str | None = None
    whole_plan: bool = False
    worker: str | None = None
    holder: Holder | None = None
    expires: Time | None = None

    def summary(self) -> str:
        worker = f", worker {self.worker}" if self.worker else ""
        return f"{named(self.dataset, self.shards)} claimed by {self.run}{worker} ({self.claim})"


class ClaimRenewed(Event, frozen=True):
    """Extends a claim's lease."""

    TYPE = "claim.renewed"
    WRITTEN_BY = "evlog run"

    claim: str
    run: str
    expires: Time

    def summary(self) -> str:
        return f"claim {self.claim} renewed until {self.expires:%Y-%m-%d %H:%M} UTC"


class ClaimFailed(Event, frozen=True):
    """Ends a claim or a plan, and frees what is left of it."""

    TYPE = "claim.failed"
    WRITTEN_BY = "evlog fail"

    claim: str
    run: str
    reason: str
    outcome: Outcome = "failed"
    cause: str | None = None
    evidence: Evidence | None = None
    exit_status: Integer | None = None

    def summary(self) -> str:
        cause = f" ({self.cause})" if self.cause not in (None, "unknown", "none") else ""
        ended = self.outcome.replace("-", " ")
        return f"claim {self.claim} of {self.run} {ended}{cause}: {self.reason}"


class FinishRefused(Event, frozen=True):
    """A claim's old holder tried to finish it after it had ended. Nothing is consumed."""

    TYPE = "finish.refused"
    WRITTEN_BY = "evlog done"

    claim: str
    run: str
    digest: str | None = None
    step: Count | None = None

    def summary(self) -> str:
        return f"late finish of claim {self.claim} of {self.run} refused"


class RunFailed(Event, frozen=True):
    """A failure that frees nothing. With `claim`, that claim's outcome is unknown."""

    TYPE = "run.failed"
    WRITTEN_BY = "evlog run"

    run: str
    reason: str
    claim: str | None = None
    cause: str | None = None
    evidence: Evidence | None = None
    exit_status: Integer | None = None

    def summary(self) -> str:
        unknown = f", leaving the outcome of {self.claim} unknown" if self.claim else ""
        return f"{self.run} failed{unknown}: {self.reason}"


class ShardsPartial(Event, frozen=True):
    """The checkpoint in this commit was saved while the run was training on these shards."""

    TYPE = "shards.partial"
    WRITTEN_BY = "evlog checkpoint"

    dataset: str
    shards: list[Shard]
    run: str
    claim: str

    def summary(self) -> str:
        return f"{named(self.dataset, self.shards)} partly in the weights of {self.run}"


class CheckpointSaved(Event, frozen=True):
    """Weights were saved. `files` gives each file's SHA-256; `asserted` means nobody saw it."""

    TYPE = "checkpoint.saved"
    WRITTEN_BY = "evlog checkpoint"

    run: str
    step: Count | None = None
    tokens: Count | None = None
    path: str | None = None
    digest: str | None = None
    files: dict[str, str] = {}
    position: Any = None
    """The data loader's position, as any JSON value."""
    asserted: bool = False
    found: str | None = None
    """What `evlog run` found at the path beforehand, if that was not where the run left off."""

    def __post_init__(self) -> None:
        check_value(self.position, "position", 3)

    def summary(self) -> str:
        step = "" if self.step is None else f" at step {self.step}"
        where = f" to {self.path}" if self.path else ""
        return f"{self.run} checkpoint {'asserted' if self.asserted else 'saved'}{step}{where}"


class CheckpointFiles(Event, frozen=True):
    """More files of the checkpoint whose event is `checkpoint`, if one event cannot hold all."""

    TYPE = "checkpoint.files"
    WRITTEN_BY = "evlog checkpoint"

    run: str
    checkpoint: Count
    files: dict[str, str]

    def summary(self) -> str:
        return f"{count_of(len(self.files), 'more file')} of {self.run}@#{self.checkpoint}"


class RunRolledBack(Event, frozen=True):
    """Abandons all that a run did after `checkpoint` or, with none, since it started."""

    TYPE = "run.rolled_back"
    WRITTEN_BY = "evlog rollback"

    run: str
    reason: str
    checkpoint: Count | None = None

    def summary(self) -> str:
        target = "its start" if self.checkpoint is None else f"{self.run}@#{self.checkpoint}"
        return f"{self.run} rolled back to {target}{because(self.reason)}"


class ShardsReturned(Event, frozen=True):
    """A rollback gives back what a run consumed in pass `in_pass` or, with none, reused."""

    TYPE = "shards.returned"
    WRITTEN_BY = "evlog rollback"

    dataset: str
    shards: list[Shard]
    run: str
    in_pass: Count | None = None

    def summary(self) -> str:
        return f"{named(self.dataset, self.shards)} given back by {self.run}"


class PassReopened(Event, frozen=True):
    """A rollback emptied a dataset's pass, so the pass before it is the current one again."""

    TYPE = "pass.reopened"
    WRITTEN_BY = "evlog rollback"

    dataset: str
    run: str

    def summary(self) -> str:
        return f"{self.dataset} is back in its previous pass"
