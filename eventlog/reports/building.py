"""Computes a report from the log alone: no clock, disk or setting may reach it."""

from collections import Counter
from collections.abc import Iterable

from eventlog.audit import incidents
from eventlog.audit.auditing import findings_in
from eventlog.audit.history import History, keyring_of
from eventlog.errors import BadInput
from eventlog.events import (
    CheckpointSaved,
    ClaimFailed,
    CursorReset,
    RunFailed,
    RunRolledBack,
    RunStarted,
    ShardsConsumed,
)
from eventlog.host.feedback import Progress
from eventlog.reports import comparing, document, maps, unknowns
from eventlog.reports.document import Document, RunFacts, ShardLists, ShardUse
from eventlog.shardset import span
from eventlog.state.artifacts import newest_artifact
from eventlog.state.datasets import uri_of
from eventlog.state.ledger import ByDataset, Ledger, SeqSet
from eventlog.state.weights import Use, Weights, ancestry, find_weights, label, shards_of, uses_in


def build(history: History, checkpoint: str | None, against: str | None = None) -> Document:
    ledger = history.ledger
    if checkpoint is None and against is not None:
        raise BadInput("--against compares two checkpoints", "evlog report RUN --against OTHER")
    weights = None if checkpoint is None else find_weights(ledger, checkpoint)
    if weights is None:
        links, uses = [find_weights(ledger, name) for name in ledger.runs], history.uses
    else:
        links, uses = ancestry(ledger, weights), uses_in(ledger, weights)
    shards, rows = shards_of(uses), _describe_uses(history, uses)
    runs, model = _describe_runs(history, links, uses), _model(history, weights)
    touched = {*shards, *(name for link in links for name in link.run.datasets)}
    names = [name for name in ledger.datasets if weights is None or name in touched]
    of_runs = SeqSet.union(SeqSet(), *(history.seqs(run=run.name) for run in runs))
    of_datasets = SeqSet.union(SeqSet(), *(history.seqs(dataset=name) for name in names))
    comparison = None
    if against is not None:
        other = find_weights(ledger, against)
        other_uses = uses_in(ledger, other)
        other_runs = _describe_runs(history, ancestry(ledger, other), other_uses)
        there = comparing.Side(
            _describe_uses(history, other_uses), other_runs, _model(history, other)
        )
        comparison = comparing.compare(
            comparing.Side(rows, runs, model), there, _name(ledger, other)
        )
    failures = history.load(history.seqs(ClaimFailed, RunFailed) & of_runs)
    resets = history.load(history.seqs(CursorReset) & of_datasets)
    rollbacks = history.load(history.seqs(RunRolledBack) & of_runs)
    return Document(
        of=None if weights is None else _name(ledger, weights),
        run=None if weights is None else weights.run.name,
        step=runs[-1].step if model else None,
        tokens=runs[-1].tokens if model else None,
        checkpoint=model,
        shards=_lists(shards),
        partial=_lists(shards_of([use for use in uses if use.partial])),
        holdout=_holdout(ledger, shards, is_whole_log=weights is None),
        unknown=list(unknowns.unknowns(history, weights, rows, runs, names)),
        against=comparison,
        runs=runs,
        checkpoints=_checkpoints(history, of_runs),
        datasets=maps.describe_datasets(history, names, uses),
        failures=[incidents.failure_in(entry) for entry in failures],
        resets=[incidents.reset_in(entry) for entry in resets],
        rollbacks=[incidents.rollback_in(entry) for entry in rollbacks],
        findings=[
            finding
            for finding in findings_in(history)
            if finding.dataset in (None, *names) or finding.acknowledged
        ],
        uses=rows,
        log=_source(history),
    )


def _name(ledger: Ledger, weights: Weights) -> str:
    """One name for these weights, however they were asked for."""
    is_named_by_run = weights.checkpoint is None and find_weights(ledger, str(weights)) == weights
    return str(weights) if weights.checkpoint or is_named_by_run else f"{weights}@start"


def _lists(shards: ByDataset) -> ShardLists:
    return {name: list(members) for name, members in shards.items() if members}


def _source(history: History) -> document.Source:
    seal, last = history.seal, history.index.entry(history.size - 1)
    key = keyring_of(history.index).members[last.signer].key
    return document.Source(
        seal.identity, seal.size, seal.root.hex(), seal.note, str(key), last.time
    )


def _describe_uses(history: History, uses: list[Use]) -> list[ShardUse]:
    ledger, times = history.ledger, Counter((use.dataset, use.shard) for use in uses)
    bases: dict[int, document.Basis] = {}
    for entry in history.load(SeqSet(use.seq for use in uses) & history.seqs(ShardsConsumed)):
        if entry.imported:
            bases[entry.seq] = "imported"
        elif entry.data.exit_status_only:
            bases[entry.seq] = "exit-status"
        elif entry.data.claim is None:
            bases[entry.seq] = "asserted"
    rows = []
    with Progress("Listing shards", len(uses)) as progress:
        for use in uses:
            dataset, shard = ledger.datasets[use.dataset], use.shard
            file = (
                newest_artifact(ledger, use.dataset, shard, use.claimed) if dataset.stored else None
            )
            rows.append(
                ShardUse(
                    use.dataset,
                    shard,
                    use.run,
                    use.claimed,
                    use.seq,
                    times[use.dataset, shard],
                    bases.get(use.seq, "claim"),
                    file.sha256 if file else None,
                    ((file.uri or file.path) if file else None) or uri_of(dataset, shard),
                    use.partial,
                    use.reuse,
                )
            )
            progress.advance()
    return rows


def _describe_runs(history: History, links: list[Weights], uses: Iterable[Use]) -> list[RunFacts]:
    by_run: dict[str, list[Use]] = {}
    for use in uses:
        by_run.setdefault(use.run, []).append(use)
    return [_describe_run(history, link, by_run.get(link.run.name, [])) for link in links]


def _describe_run(history: History, link: Weights, uses: list[Use]) -> RunFacts:
    run, saved, parent = link.run, link.checkpoint, link.run.parent
    starts = history.seqs(RunStarted, run=run.name) & span(0, saved.seq if saved else history.size)
    resumed_from = None
    if parent is not None:
        resumed_from = parent.run + (f"@#{parent.checkpoint}" if parent.checkpoint else "")
    return RunFacts(
        run.name,
        run.seq,
        run.imported,
        resumed_from,
        parent.checkpoint if parent else None,
        label(saved) if saved else None,
        saved.step if saved else None,
        saved.tokens if saved else None,
        _lists(shards_of(uses)),
        [document.Launch(e.seq, e.time, e.signer, e.data.provenance) for e in history.load(starts)],
    )


def _model(history: History, weights: Weights | None) -> document.Model | None:
    if weights is None or (saved := weights.checkpoint) is None:
        return None
    entry = history.index.entry(saved.seq)
    return document.Model(
        label(saved),
        saved.seq,
        entry.time,
        entry.signer,
        saved.path,
        saved.digest,
        dict(saved.files),
        entry.data.position,
        saved.seq in history.ledger.abandoned,
        saved.asserted,
    )


def _checkpoints(history: History, of_runs: SeqSet) -> list[document.Saved]:
    found: list[document.Saved] = []
    newest: dict[str, int | None] = {}
    for entry in history.load(history.seqs(CheckpointSaved, RunRolledBack) & of_runs):
        event, run, seq = entry.data, entry.subject.run or "", entry.seq
        if isinstance(event, RunRolledBack):
            newest[run] = event.checkpoint
            continue
        facts = (event.step, event.tokens, event.digest, seq in history.ledger.abandoned)
        found.append(
            document.Saved(f"{run}@#{seq}", seq, run, newest.get(run), *facts, event.asserted)
        )
        newest[run] = seq
    return found


def _holdout(ledger: Ledger, shards: ByDataset, is_whole_log: bool) -> document.Holdout:
    held_out = {name: dataset.held_out for name, dataset in ledger.datasets.items()}
    trained_on = _lists({name: members & held_out[name] for name, members in shards.items()})
    where = "in any run's newest weights" if is_whole_log else "in these weights"
    if trained_on:
        statement = f"Held-out shards are {'in some weights' if is_whole_log else where}."
    elif any(held_out.values()):
        statement = f"No held-out shard is {where}."
    else:
        statement = f"No held-out shard is {where}: the log holds none out."
    return document.Holdout(statement, _lists(held_out), trained_on)
