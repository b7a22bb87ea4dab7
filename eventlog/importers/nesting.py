"""Works out which keys of a registry are datasets, and which are runs.

Every list joins one dataset to one run. So the names fall into groups, each with two sides,
and one piece of evidence settles which side of a group holds the datasets.
"""

from collections.abc import Collection, Iterator

from msgspec import Struct

from eventlog.errors import BadInput, Refused
from eventlog.projections.registry import Document, shards_in, slot_name
from eventlog.shardset import ShardSet
from eventlog.state.ledger import HOLDOUT, Ledger, nfc

Lists = list[tuple[str, str, ShardSet]]
"""Each list, with its outer and inner key."""


class Nesting(Struct, frozen=True):
    datasets: list[str]
    run_first: list[str]
    """The outer keys that are runs, as the file spells them."""
    evidence: list[str]


def find_nesting(usage: Document, ledger: Ledger, named: Collection[str]) -> Nesting:
    lists = [
        (slot_name(outer), slot_name(inner), shards_in(items))
        for outer, holder in usage.items()
        for inner, items in holder.items()
    ]
    names = dict.fromkeys([*map(slot_name, usage), *(inner for _, inner, _ in lists)])
    given = {nfc(name) for name in named}
    if strangers := given - names.keys():
        raise BadInput(
            f"--dataset {strangers.pop()} is not a key of this registry", "Check the name."
        )
    datasets: set[str] = set()
    evidence: dict[str, None] = {}
    outer_names = set(map(slot_name, usage))
    for first, second, own_lists in _groups(list(names), lists):
        side, why = _dataset_side(first, second, own_lists, outer_names, ledger, given)
        datasets |= side
        evidence[why] = None
    return Nesting(
        [name for name in names if name in datasets],
        [outer for outer in usage if slot_name(outer) not in datasets],
        list(evidence),
    )


def _groups(names: list[str], lists: Lists) -> Iterator[tuple[set[str], set[str], Lists]]:
    touching: dict[str, Lists] = {name: [] for name in names}
    for each in lists:
        touching[each[0]].append(each)
        touching[each[1]].append(each)
    side_of: dict[str, bool] = {}
    for start in names:
        if start in side_of:
            continue
        side_of[start], members = False, [start]
        for name in members:
            for outer, inner, _ in touching[name]:
                other = inner if outer == name else outer
                if other not in side_of:
                    side_of[other] = not side_of[name]
                    members.append(other)
                elif side_of[other] == side_of[name]:
                    raise BadInput(
                        f"usage[{outer!r}][{inner!r}] makes one of those names "
                        "both a dataset and a run",
                        "Rename one, or nest that entry like the others.",
                    )
        own = [each for name in members for each in touching[name] if each[0] == name]
        yield {n for n in members if not side_of[n]}, {n for n in members if side_of[n]}, own


def _dataset_side(
    first: set[str],
    second: set[str],
    lists: Lists,
    outer_names: set[str],
    ledger: Ledger,
    given: set[str],
) -> tuple[set[str], str]:
    facts = [
        ("--dataset", given, set()),
        ("names that the log knows", ledger.datasets.keys(), ledger.runs.keys()),
        ("the holdout slot", set(), {HOLDOUT}),
    ]
    votes = [
        (side, why, min(side & datasets | other & runs))
        for why, datasets, runs in facts
        for side, other in ((first, second), (second, first))
        if side & datasets or other & runs
    ]
    for side, why, name in votes:
        if side is not votes[0][0]:
            raise Refused(
                f"this registry cannot be read so that both {votes[0][2]!r} (by {votes[0][1]}) "
                f"and {name!r} (by {why}) keep their kinds",
                "A name is a dataset or a run, never both. Rename one of them. If an earlier "
                "import took them the wrong way round, start a new log, and use --dataset.",
            )
    if votes:
        return votes[0][0], votes[0][1]
    repeats = _used_twice(lists, first), _used_twice(lists, second)
    if repeats[0] != repeats[1]:
        return first if repeats[0] < repeats[1] else second, "the fewest shards used twice"
    side = first if len(first & outer_names) >= len(second & outer_names) else second
    return side, "the outer key, as both readings fit (--dataset NAME overrides)"


def _used_twice(lists: Lists, datasets: set[str]) -> int:
    seen: dict[str, ShardSet] = {}
    repeats = 0
    for outer, inner, shards in lists:
        used = seen.setdefault(outer if outer in datasets else inner, ShardSet())
        repeats += used.intersection_cardinality(shards)
        used |= shards
    return repeats
