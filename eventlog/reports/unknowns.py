"""What a report cannot vouch for, in plain words."""

from collections.abc import Iterable, Iterator

from eventlog.audit.history import History
from eventlog.audit.standing import ever_passed
from eventlog.reports.document import RunFacts, ShardLists, ShardUse, Unknown
from eventlog.shardset import span
from eventlog.state.ledger import SeqSet
from eventlog.state.weights import Weights, ancestry, label

_MOST_NAMES = 8
_SETTINGS = {"code version": "code_commit", "config": "config_sha256", "seed": "seed"}
_BASES = {
    "imported": "These uses were imported from older records, which evlog did not witness.",
    "asserted": "A person asserted these uses: no claim of the shard came before.",
    "exit-status": "Only a command's exit status shows that these shards were trained on.",
}


def unknowns(
    history: History,
    weights: Weights | None,
    uses: list[ShardUse],
    runs: list[RunFacts],
    datasets: list[str],
) -> Iterator[Unknown]:
    if weights is not None:
        yield from _of_checkpoint(history, weights)
        yield from _of_starts(history, weights)
    if shards := lists_of(use for use in uses if use.sha256 is None):
        text = "These shards had no digest when trained on, so their content cannot be checked."
        yield Unknown("no-digest", text, shards)
    for basis, text in _BASES.items():
        if shards := lists_of(use for use in uses if use.basis == basis):
            yield Unknown(basis, text, shards)
    if shards := lists_of(use for use in uses if use.partial):
        yield Unknown("partial", "How much of these shards was trained on is not known.", shards)
    yield from _of_passed(history, datasets)
    yield from _of_runs(runs)
    yield Unknown(
        "self-reported",
        "Times, steps and tokens are self-reported, and a use of data that nobody recorded "
        "is not here. A signature shows who said so, and in what order.",
    )
    yield Unknown(
        "overlap",
        "Holdouts go by shard number. Whether other shards repeat their content is not known.",
    )


def lists_of(uses: Iterable[ShardUse]) -> ShardLists:
    shards: dict[str, set[int]] = {}
    for use in uses:
        shards.setdefault(use.dataset, set()).add(use.shard)
    return {name: sorted(members) for name, members in shards.items()}


def _of_checkpoint(history: History, weights: Weights) -> Iterator[Unknown]:
    saved = weights.checkpoint
    if saved is None:
        yield Unknown(
            "no-checkpoint",
            "No checkpoint holds exactly this state of the run, so no files can be tied to it.",
        )
    elif saved.asserted:
        digest = "" if saved.digest else ", and has no digest"
        yield Unknown("asserted", f"This checkpoint was asserted by a person{digest}.")


def _of_starts(history: History, weights: Weights) -> Iterator[Unknown]:
    ledger, surprises = history.ledger, []
    for link in ancestry(ledger, weights):
        last = link.checkpoint.seq if link.checkpoint else history.size
        seqs = link.run.checkpoints & span(0, last + 1)
        seqs -= SeqSet() if last in ledger.abandoned else ledger.abandoned
        saved = map(ledger.checkpoints.__getitem__, seqs)
        surprises += [f"{label(each)} began with {each.found}" for each in saved if each.found]
    if surprises:
        yield Unknown(
            "unexpected-start",
            "A command did not find the run's own weights on disk, so the result may lack shards "
            f"that are listed, or hold others: {_some(surprises)}.",
        )


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
    return ", ".join(names[:_MOST_NAMES]) + more


def _of_passed(history: History, datasets: list[str]) -> Iterator[Unknown]:
    passed = {}
    for name in datasets:
        if shards := ever_passed(history.ledger, history.ledger.datasets[name]):
            passed[name] = list(shards)
    if passed:
        text = "The cursor handed these shards out, and the log does not say who trained on them."
        yield Unknown("passed", text, passed)


def _of_runs(runs: list[RunFacts]) -> Iterator[Unknown]:
    def say(code: str, text: str, names: list[str]) -> Iterator[Unknown]:
        if names:
            yield Unknown(code, text.format(_some(names)))

    yield from say(
        "unknown-parent",
        "The log does not say what weights {} started from. Whatever those held is not listed.",
        [run.name for run in runs if run.resumed_from is None],
    )
    yield from say(
        "asserted-parent",
        "The parent of {} is asserted to be a whole run, with no checkpoint to show it.",
        [run.name for run in runs if run.resumed_from and run.resumed_checkpoint is None],
    )
    lacking: dict[str, list[str]] = {}
    for run in runs:
        launches = [launch.provenance for launch in run.launches]
        nouns = [n for n, f in _SETTINGS.items() if all(getattr(e, f) is None for e in launches)]
        if nouns:
            lacking.setdefault(" or ".join(nouns), []).append(run.name)
    for missing, names in lacking.items():
        yield from say("no-provenance", f"No {missing} is recorded for {{}}.", names)
    yield from say(
        "dirty-code",
        "The code of {} had changes that were not committed.",
        [run.name for run in runs if any(each.provenance.code_dirty for each in run.launches)],
    )
