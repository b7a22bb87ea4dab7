"""Where things stand, as `evlog status` tells it."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, TypeVar

from msgspec import Struct

from eventlog.chain.seal import Seal
from eventlog.events.base import named
from eventlog.log.core import LogCore
from eventlog.log.statefiles import conditions
from eventlog.state.ledger import Ledger
from eventlog.state.view import ClaimState, DatasetState, RunState, Shards, State, view
from eventlog.text import count_of, printable, shorten

T = TypeVar("T")

_MOST_ROWS = 20


class Status(Struct, frozen=True):
    identity: str
    store: str
    sealed_by: str
    state: State
    files: dict[str, str]
    """The condition of each state file, once `replay` has written them."""
    newer_size: int | None
    """If this is an older copy, how many events the user has seen elsewhere."""

    def to_dict(self) -> dict[str, Any]:
        facts = ("identity", "store", "sealed_by", "files", "newer_size")
        return {name: getattr(self, name) for name in facts} | self.state.to_dict()

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(str(self))}</pre>"

    def _lines(self) -> Iterator[str]:
        state = self.state
        size = count_of(state.size, "event")
        yield f"Log {self.identity[:12]}: {size}, last sealed by {self.sealed_by}"
        yield f"Kept in {self.store}"
        if self.newer_size:
            yield f"This copy is behind: you have seen {self.newer_size:,} events. It is read-only."
        if not state.datasets:
            yield from (
                "",
                "No datasets yet",
                "  (use `evlog import FILE` or `evlog add DATASET FILE...`)",
            )
        yield from _section("Datasets:", [_dataset(*item) for item in state.datasets.items()])
        runs = [_run(name, run, state) for name, run in list(state.runs.items())[::-1][:_MOST_ROWS]]
        yield from _section("Runs, newest first:", runs, len(state.runs))
        claims = [_claim(*item) for item in list(state.claims.items())[:_MOST_ROWS]]
        heading = "Open claims:\n  (use `evlog done CLAIM` or `evlog fail CLAIM --reason TEXT`)"
        yield from _section(heading, claims, len(state.claims))
        yield from self._files()

    def _files(self) -> Iterator[str]:
        edited = [[f"  hand edit:  {path}"] for path, how in self.files.items() if how == "edited"]
        yield from _section(
            "State files edited by hand; no shard is handed out until this is settled:\n"
            "  (use `evlog import FILE` to adopt an edit, `evlog replay --force` to drop it)",
            edited,
        )
        behind = [(p, how) for p, how in self.files.items() if how in ("stale", "missing")]
        rows = [[f"  {how + ':':<10}  {path}"] for path, how in behind]
        yield from _section("State files out of date:\n  (use `evlog replay` to write them)", rows)
        if self.files and not edited and not behind:
            yield from ("", "State files are up to date.")


def status(log: LogCore) -> Status:
    def look(ledger: Ledger) -> Status:
        log.warn_if_moved(ledger)
        tracker, newer = log.tracker(), log.follower.newer_elsewhere
        seal = Seal.parse(log.head_read.note)
        files = conditions(tracker, ledger) if tracker else {}
        return Status(
            seal.identity,
            log.follower.store.url,
            seal.signer,
            view(ledger),
            files,
            newer.size if newer else None,
        )

    return log.read(look)


def _section(heading: str, rows: list[list[str]], total: int | None = None) -> Iterator[str]:
    if rows:
        yield from ("", *heading.split("\n"))
        yield from (line for row in rows[:_MOST_ROWS] for line in row)
        if (hidden := (total or len(rows)) - _MOST_ROWS) > 0:
            yield f"  … and {hidden:,} more (`evlog status --json` has them all)"


def _dataset(name: str, dataset: DatasetState) -> list[str]:
    count = (
        "shard count not declared" if dataset.shards is None else count_of(dataset.shards, "shard")
    )
    free = "" if dataset.free is None else f", {dataset.free:,} free"
    lines = [f"  {name}: {count}, pass {dataset.pass_}, cursor at {dataset.cursor}{free}"]
    for title, shards in (
        ("ready", dataset.ready),
        ("not ready", dataset.unready or None),
        ("consumed", Shards.union(dataset.consumed.values()) or None),
        ("claimed", Shards.union(dataset.claimed.values()) or None),
        ("passed", dataset.passed or None),
        ("held out", dataset.held_out or None),
    ):
        if shards is not None:
            unproven = " (handed out, with no proof of training)" * (title == "passed")
            lines.append(f"    {title:<10}{shards or 'none'}{unproven}")
    if dataset.resets:
        lines.append(f"    {count_of(dataset.reset_count, 'reset')}")
        for reset in dataset.resets[-3:]:
            lines.append(
                f"      #{reset.seq} {reset.from_} → {reset.to}: {shorten(reset.reason, 200)}"
            )
    return lines


def _run(name: str, run: RunState, state: State) -> list[str]:
    consumed = sum(len(dataset.consumed.get(name, ())) for dataset in state.datasets.values())
    facts = [f"{count_of(consumed, 'shard')} consumed"]
    if partial := sum(map(len, run.partial.values())):
        facts.append(f"{partial:,} in part")
    if run.checkpoint:
        facts.append(
            f"checkpoint {run.checkpoint}" + ("" if run.step is None else f" at step {run.step}")
        )
    if run.resumed_from:
        facts.append(f"resumed from {run.resumed_from}")
    return [f"  {name}: {', '.join(facts)}" + " (imported)" * run.imported]


def _claim(name: str, claim: ClaimState) -> list[str]:
    shards = ", ".join(named(*item) for item in claim.shards.items()) or "nothing more"
    facts = [f"{shards} {'planned for' if claim.plan else 'claimed by'} {claim.run}"]
    facts += [f"worker {claim.worker}"] if claim.worker else []
    facts += [f"on {claim.holder.host}"] if claim.holder else []
    if claim.expires is not None:
        lease = "until" if claim.expires > datetime.now(UTC) else "ran out at"
        facts.append(f"lease {lease} {claim.expires:%Y-%m-%d %H:%M} UTC")
    return [f"  {name}  {', '.join(facts)}" + " (outcome unknown)" * claim.outcome_unknown]
