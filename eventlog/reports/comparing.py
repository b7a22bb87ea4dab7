"""What differs between two sets of weights."""

import shlex
from collections.abc import Iterable

from msgspec import Struct, structs

from eventlog.events import Provenance
from eventlog.reports.document import (
    Comparison,
    Difference,
    Model,
    RunFacts,
    ShardLists,
    ShardUse,
)
from eventlog.reports.unknowns import lists_of


class Side(Struct, frozen=True):
    uses: list[ShardUse]
    runs: list[RunFacts]
    model: Model | None


def compare(here: Side, there: Side, name: str) -> Comparison:
    ours, theirs = _by_shard(here), _by_shard(there)
    common = [key for key in ours if key in theirs]

    def listed(keys: Iterable[tuple[str, int]]) -> ShardLists:
        return lists_of((ours.get(key) or theirs[key])[0] for key in keys)

    settings, other_settings = _settings(here), _settings(there)
    return Comparison(
        name,
        listed(common),
        listed(key for key in ours if key not in theirs),
        listed(key for key in theirs if key not in ours),
        listed(key for key in common if _differ(_digests(ours[key]), _digests(theirs[key]))),
        listed(key for key in common if _times(ours[key]) != _times(theirs[key])),
        common == [key for key in theirs if key in ours],
        [
            Difference(what, settings.get(what), other_settings.get(what))
            for what in settings | other_settings
            if settings.get(what) != other_settings.get(what)
        ],
    )


def describe_launch(launch: Provenance) -> dict[str, str]:
    """What is known of a launch, by the names that pages give it."""
    facts = {
        "code": launch.code_commit
        and launch.code_commit + " with uncommitted changes" * bool(launch.code_dirty),
        "command": launch.command and shlex.join(launch.command),
        "config": launch.config_path,
        "config sha256": launch.config_sha256,
        "seed": launch.seed,
        "world size": launch.world_size,
        "python": launch.python,
        "packages": ", ".join(map(" ".join, launch.packages.items())) or None,
    }
    return {what: str(value) for what, value in facts.items() if value is not None}


def _settings(side: Side) -> dict[str, str]:
    run = side.runs[-1]
    facts = {
        "step": run.step,
        "tokens": run.tokens,
        "weights sha256": side.model.digest if side.model else None,
        "resumed from": run.resumed_from,
    }
    launch = run.launches[-1].provenance if run.launches else Provenance()
    return (
        {what: str(value) for what, value in facts.items() if value is not None}
        | describe_launch(structs.replace(launch, packages={}))
        | {f"package {name}": version for name, version in launch.packages.items()}
    )


def _by_shard(side: Side) -> dict[tuple[str, int], list[ShardUse]]:
    shards: dict[tuple[str, int], list[ShardUse]] = {}
    for use in side.uses:
        shards.setdefault((use.dataset, use.shard), []).append(use)
    return shards


def _digests(uses: list[ShardUse]) -> set[str]:
    return {use.sha256 for use in uses if use.sha256}


def _differ(ours: set[str], theirs: set[str]) -> bool:
    return bool(ours and theirs) and ours != theirs


def _times(uses: list[ShardUse]) -> tuple[int, int]:
    return len(uses), sum(use.partial for use in uses)
