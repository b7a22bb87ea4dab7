"""What the wrapper returns."""

from typing import Literal

from msgspec import Struct

from eventlog.state.view import Shards

Outcome = Literal["consumed", "failed", "unknown"]


class Attempt(Struct, frozen=True, kw_only=True):
    """One claim, and how it ended. If its outcome is `unknown`, it is still open."""

    claim: str
    shards: dict[str, Shards]
    outcome: Outcome
    status: int
    checkpoint: str | None = None
    step: int | None = None
    reason: str | None = None
    cause: str | None = None
    advice: str | None = None
    output: str | None = None
    """The file that holds all that the command printed."""
    freed: dict[str, Shards] = {}
    kept: dict[str, Shards] = {}
    """Back in the run's plan."""
    quarantined: dict[str, Shards] = {}
    done_command: str | None = None
    """Where only the user can tell: what to run if the weights are good,"""
    fail_command: str | None = None
    """and if they are not."""


class Wrapped(Struct, frozen=True):
    run: str
    status: int
    """The exit status of `evlog run`."""
    attempts: list[Attempt]
    stopped: str | None = None
    """Why `--all` went no further, if no attempt failed."""
