"""Events about the cursor, and about which shards were used."""

from eventlog.events.base import Event, Evidence, Part, Position, Shard, named


class CursorMoved(Event, frozen=True):
    """Moves the cursor. The writer sets `wrap` when a pass ends, and `auto` on its own moves."""

    TYPE = "cursor.moved"

    dataset: str
    to: Position
    wrap: bool = False
    auto: bool = False

    def summary(self) -> str:
        if self.wrap:
            return f"{self.dataset} cursor wrapped to {self.to}, starting a new pass"
        return f"{self.dataset} cursor {'now stands on' if self.auto else 'moved to'} {self.to}"


class CursorReset(Event, frozen=True):
    """Frees passed shards that never trained. The writer sets `reopen` if it undoes a wrap."""

    TYPE = "cursor.reset"

    dataset: str
    to: Position
    reason: str
    evidence: Evidence | str | None = None
    cause: str | None = None
    reopen: bool = False

    def summary(self) -> str:
        where = " in the previous pass" if self.reopen else ""
        return f"{self.dataset} cursor reset to {self.to}{where}: {self.reason}"


class ShardsConsumed(Event, frozen=True):
    """A run trained on these shards. `exit_status_only` means that no checkpoint showed it."""

    TYPE = "shards.consumed"

    dataset: str
    shards: list[Shard]
    run: str
    claim: str | None = None
    reuse: str | None = None
    exit_status_only: bool = False

    def summary(self) -> str:
        again = f" (reuse: {self.reuse})" if self.reuse else ""
        return f"{named(self.dataset, self.shards)} consumed by {self.run}{again}"


class ShardsReleased(Event, frozen=True):
    """A correction: each shard's newest claim, consumption or passing was wrong."""

    TYPE = "shards.released"

    dataset: str
    shards: list[Shard]
    reason: str
    run: str | None = None
    holdout: bool = False

    def summary(self) -> str:
        holder = f" from {self.run}" if self.run else " from holdout" if self.holdout else ""
        return f"{named(self.dataset, self.shards)} released{holder}: {self.reason}"


class JsonStyle(Part, frozen=True):
    """How a JSON file was written: the options of `json.dump`, and its line ends."""

    indent: str | None = "  "
    comma: str = ","
    colon: str = ": "
    ascii: bool = True
    newline: str = "\n"
    end: str = ""


class RegistryDescribed(Event, frozen=True):
    """The registry file's text and layout, so that replay gives the file back as it was.

    `document` is the file as JSON text, with each sorted shard list written as a string such
    as "0-4,7". `run_first` lists the keys of `usage` that are runs. An event with `continues`
    adds to both fields of the one before it.
    """

    TYPE = "registry.described"
    WRITTEN_BY = "evlog import"

    document: str
    run_first: list[str] = []
    style: JsonStyle = JsonStyle()
    continues: bool = False

    def summary(self) -> str:
        return "registry notes and layout " + ("continued" if self.continues else "recorded")
